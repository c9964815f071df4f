! A tridiagonal solve in each column: two recurrences, local column arrays, a helper, and a body per precision.
module implicit_mixing_kernel_mod
  use argument_mod, only: arg_type, gh_field, gh_scalar, gh_real, gh_read, gh_readwrite, cell_column
  use constants_mod, only: i_def, r_single, r_double
  use fs_continuity_mod, only: w3, wtheta
  use kernel_mod, only: kernel_type
  implicit none
  private

  type, public, extends(kernel_type) :: implicit_mixing_kernel_type
    type(arg_type) :: meta_args(3) = (/                  &
      arg_type(gh_field,  gh_real, gh_readwrite, w3),     &
      arg_type(gh_field,  gh_real, gh_read,      wtheta), &
      arg_type(gh_scalar, gh_real, gh_read) /)
    integer :: operates_on = cell_column
  end type

  public :: implicit_mixing_code
  interface implicit_mixing_code
    module procedure implicit_mixing_code_single, implicit_mixing_code_double
  end interface

contains

  subroutine implicit_mixing_code_single(nlayers, tracer, mixing, dt, ndf_w3, undf_w3, map_w3, &
                                         ndf_wt, undf_wt, map_wt)
    integer(i_def), intent(in) :: nlayers, ndf_w3, undf_w3, ndf_wt, undf_wt
    integer(i_def), intent(in) :: map_w3(ndf_w3), map_wt(ndf_wt)
    real(r_single), intent(inout) :: tracer(undf_w3)
    real(r_single), intent(in) :: mixing(undf_wt), dt
    call solve(nlayers, dt * mixing(map_wt(1):map_wt(1) + nlayers), tracer(map_w3(1):map_w3(1) + nlayers - 1))
  end subroutine implicit_mixing_code_single

  subroutine implicit_mixing_code_double(nlayers, tracer, mixing, dt, ndf_w3, undf_w3, map_w3, &
                                         ndf_wt, undf_wt, map_wt)
    integer(i_def), intent(in) :: nlayers, ndf_w3, undf_w3, ndf_wt, undf_wt
    integer(i_def), intent(in) :: map_w3(ndf_w3), map_wt(ndf_wt)
    real(r_double), intent(inout) :: tracer(undf_w3)
    real(r_double), intent(in) :: mixing(undf_wt), dt
    real(r_double) :: ratio(nlayers), pivot, below, above
    integer(i_def) :: k, base

    base = map_w3(1)
    above = dt * mixing(map_wt(2))
    ratio(1) = above / (1 + above)
    tracer(base) = tracer(base) / (1 + above)
    do k = 1, nlayers - 1
      below = dt * mixing(map_wt(1) + k)
      above = dt * mixing(map_wt(2) + k)
      pivot = 1 + above + below * (1 - ratio(k))
      ratio(k + 1) = above / pivot
      tracer(base + k) = (tracer(base + k) + below * tracer(base + k - 1)) / pivot
    end do
    do k = nlayers - 2, 0, -1
      tracer(base + k) = tracer(base + k) + ratio(k + 1) * tracer(base + k + 1)
    end do
  end subroutine implicit_mixing_code_double

  subroutine solve(n, coupling, x)
    integer(i_def), intent(in) :: n
    real(r_single), intent(in) :: coupling(0:n)
    real(r_single), intent(inout) :: x(n)
    real(r_single) :: ratio(n), pivot
    integer(i_def) :: k

    ratio(1) = coupling(1) / (1 + coupling(1))
    x(1) = x(1) / (1 + coupling(1))
    do k = 2, n
      pivot = 1 + coupling(k) + coupling(k - 1) * (1 - ratio(k - 1))
      ratio(k) = coupling(k) / pivot
      x(k) = (x(k) + coupling(k - 1) * x(k - 1)) / pivot
    end do
    do k = n - 1, 1, -1
      x(k) = x(k) + ratio(k) * x(k + 1)
    end do
  end subroutine solve
end module implicit_mixing_kernel_mod

! A CROSS stencil with winds on W2 and values from a configuration module. It skips cells at a closed edge.
module upwind_kernel_mod
  use argument_mod, only: arg_type, gh_field, gh_real, gh_read, gh_write, stencil, cross, cell_column
  use constants_mod, only: i_def, r_def
  use fs_continuity_mod, only: w2, w3
  use kernel_mod, only: kernel_type
  use reference_element_mod, only: w, s, e, n
  use sample_config_mod, only: courant, limiter, limiter_positive
  implicit none
  private

  type, public, extends(kernel_type) :: upwind_kernel_type
    type(arg_type) :: meta_args(3) = (/                          &
      arg_type(gh_field, gh_real, gh_write, w3),                 &
      arg_type(gh_field, gh_real, gh_read,  w3, stencil(cross)), &
      arg_type(gh_field, gh_real, gh_read,  w2) /)
    integer :: operates_on = cell_column
  contains
    procedure, nopass :: upwind_code
  end type

  public :: upwind_code

contains

  subroutine upwind_code(nlayers, new, old, cells, smap, wind, ndf_w3, undf_w3, map_w3, ndf_w2, undf_w2, map_w2)
    integer(i_def), intent(in) :: nlayers, cells, ndf_w3, undf_w3, ndf_w2, undf_w2
    integer(i_def), intent(in) :: smap(ndf_w3, cells), map_w3(ndf_w3), map_w2(ndf_w2)
    real(r_def), intent(inout) :: new(undf_w3)
    real(r_def), intent(in) :: old(undf_w3), wind(undf_w2)
    real(r_def), parameter :: inwards(4) = [1, 1, -1, -1]
    integer(i_def), parameter :: faces(4) = [w, s, e, n]
    integer(i_def) :: k, side
    real(r_def) :: inflow, value

    if (cells < 5) return
    do k = 0, nlayers - 1
      value = old(map_w3(1) + k)
      do side = 1, 4
        inflow = max(inwards(side) * wind(map_w2(faces(side)) + k), 0.0_r_def)
        value = value + courant * inflow * (old(smap(1, side + 1) + k) - old(map_w3(1) + k))
      end do
      if (limiter == limiter_positive) value = max(value, 0.0_r_def)
      new(map_w3(1) + k) = value
    end do
  end subroutine upwind_code
end module upwind_kernel_mod

! Each cell of the stencil has its own weight, so their order matters.
module spread_kernel_mod
  use argument_mod, only: arg_type, gh_field, gh_real, gh_read, gh_write, cell_column, stencil, cross
  use constants_mod, only: r_def, i_def
  use fs_continuity_mod, only: wtheta
  use kernel_mod, only: kernel_type
  use settings_mod, only: limit, profile
  implicit none
  type, extends(kernel_type) :: spread_kernel_type
    type(arg_type) :: meta_args(2) = (/ &
        arg_type(gh_field, gh_real, gh_write, wtheta), &
        arg_type(gh_field, gh_real, gh_read, wtheta, stencil(cross)) /)
    integer :: operates_on = cell_column
  contains
    procedure, nopass :: spread_code
  end type
contains
  subroutine spread_code(nlayers, change, theta, cells, stencil_map, ndf, undf, map)
    integer(i_def), intent(in) :: nlayers, cells, ndf, undf, stencil_map(ndf, cells), map(ndf)
    real(r_def), intent(inout) :: change(undf)
    real(r_def), intent(in) :: theta(undf)
    integer(i_def) :: k, n
    do k = 0, nlayers
      change(map(1) + k) = 0
      do n = 2, cells
        change(map(1) + k) = change(map(1) + k) + profile(k) * n * (theta(stencil_map(1, n) + k) - theta(map(1) + k))
      end do
    end do
    if (theta(map(1)) > limit) print '(a, es24.15)', 'too hot', theta(map(1))
  end subroutine
end module

! It sets only the lowest dofs of the faces, which cells share, so the order of the cells matters.
module floor_kernel_mod
  use argument_mod, only: arg_type, gh_field, gh_real, gh_read, gh_write, cell_column
  use constants_mod, only: r_def, i_def
  use fs_continuity_mod, only: w2, wtheta
  use kernel_mod, only: kernel_type
  implicit none
  type, extends(kernel_type) :: floor_kernel_type
    type(arg_type) :: meta_args(2) = (/ &
        arg_type(gh_field, gh_real, gh_write, w2), &
        arg_type(gh_field, gh_real, gh_read, wtheta) /)
    integer :: operates_on = cell_column
  contains
    procedure, nopass :: floor_code
  end type
contains
  subroutine floor_code(nlayers, u, theta, ndf_u, undf_u, map_u, ndf, undf, map)
    integer(i_def), intent(in) :: nlayers, ndf_u, undf_u, map_u(ndf_u), ndf, undf, map(ndf)
    real(r_def), intent(inout) :: u(undf_u)
    real(r_def), intent(in) :: theta(undf)
    integer(i_def) :: side
    do side = 1, 4
      u(map_u(side)) = side * theta(map(1) + nlayers)
    end do
  end subroutine
end module

module product_kernel_mod
  use argument_mod, only: arg_type, gh_field, gh_operator, gh_real, gh_read, gh_inc, any_space_1, any_space_2, cell_column
  use constants_mod, only: r_def, i_def
  use kernel_mod, only: kernel_type
  implicit none
  type, extends(kernel_type) :: product_kernel_type
    type(arg_type) :: meta_args(3) = (/ &
        arg_type(gh_field, gh_real, gh_inc, any_space_1), &
        arg_type(gh_field, gh_real, gh_read, any_space_2), &
        arg_type(gh_operator, gh_real, gh_read, any_space_1, any_space_2) /)
    integer :: operates_on = cell_column
  contains
    procedure, nopass :: product_code
  end type
contains
  subroutine product_code(cell, nlayers, y, x, ncell_3d, a, ndf_y, undf_y, map_y, ndf_x, undf_x, map_x)
    integer(i_def), intent(in) :: cell, nlayers, ncell_3d, ndf_y, undf_y, map_y(ndf_y), ndf_x, undf_x, map_x(ndf_x)
    real(r_def), intent(inout) :: y(undf_y)
    real(r_def), intent(in) :: x(undf_x), a(ncell_3d, ndf_y, ndf_x)
    integer(i_def) :: k, row, column
    do row = 1, ndf_y
      do column = 1, ndf_x
        do k = 0, nlayers - 1
          y(map_y(row) + k) = y(map_y(row) + k) + a((cell - 1) * nlayers + k + 1, row, column) * x(map_x(column) + k)
        end do
      end do
    end do
  end subroutine
end module

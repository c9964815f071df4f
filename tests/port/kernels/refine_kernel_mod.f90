! Spreads a coarse field over the side faces of the fine cells, some of which lie inside the coarse cell.
module refine_kernel_mod
  use argument_mod
  use fs_continuity_mod
  use kernel_mod
  implicit none
  type, extends(kernel_type) :: refine_kernel_type
    type(arg_type) :: meta_args(2) = (/arg_type(gh_field, gh_real, gh_inc, w2h, mesh_arg=gh_fine), &
                                       arg_type(gh_field, gh_real, gh_read, w3, mesh_arg=gh_coarse)/)
    integer :: operates_on = cell_column
  contains
    procedure, nopass :: refine_code
  end type
contains
  subroutine refine_code(nlayers, cell_map, across, down, ncell_fine, fine, coarse, &
                         ndf, undf_fine, map_fine, undf_coarse, map_coarse)
    integer, intent(in) :: nlayers, across, down, ncell_fine, ndf, undf_fine, undf_coarse
    integer, intent(in) :: cell_map(across, down), map_fine(ndf, ncell_fine), map_coarse(1)
    real, intent(inout) :: fine(undf_fine)
    real, intent(in) :: coarse(undf_coarse)
    integer :: k, x, y, df, dof

    do k = 0, nlayers - 1
      do y = 1, down
        do x = 1, across
          do df = 1, ndf
            dof = map_fine(df, cell_map(x, y)) + k
            fine(dof) = fine(dof) + (df + 4 * x + 9 * y) * coarse(map_coarse(1) + k)
          end do
        end do
      end do
    end do
  end subroutine
end module

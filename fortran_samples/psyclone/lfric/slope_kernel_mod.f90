! A CROSS2D stencil, one-sided where a branch is short, with a field vector and an integer mask.
module slope_kernel_mod
  use argument_mod, only: arg_type, gh_field, gh_real, gh_integer, gh_read, gh_write, stencil, cross2d, &
                          any_discontinuous_space_1, cell_column
  use constants_mod, only: i_def, r_def
  use fs_continuity_mod, only: wtheta
  use kernel_mod, only: kernel_type
  implicit none
  private

  type, public, extends(kernel_type) :: slope_kernel_type
    type(arg_type) :: meta_args(3) = (/                                        &
      arg_type(gh_field*2, gh_real,    gh_write, wtheta),                      &
      arg_type(gh_field,   gh_real,    gh_read,  wtheta, stencil(cross2d)),    &
      arg_type(gh_field,   gh_integer, gh_read,  any_discontinuous_space_1) /)
    integer :: operates_on = cell_column
  contains
    procedure, nopass :: slope_code
  end type

  public :: slope_code

contains

  subroutine slope_code(nlayers, along_x, along_y, height, sizes, longest, smap, mask, &
                        ndf_wt, undf_wt, map_wt, ndf_2d, undf_2d, map_2d)
    integer(i_def), intent(in) :: nlayers, sizes(4), longest, ndf_wt, undf_wt, ndf_2d, undf_2d
    integer(i_def), intent(in) :: smap(ndf_wt, longest, 4), map_wt(ndf_wt), map_2d(ndf_2d), mask(undf_2d)
    real(r_def), intent(inout) :: along_x(undf_wt), along_y(undf_wt)
    real(r_def), intent(in) :: height(undf_wt)
    integer(i_def) :: k, ends(4), branch

    if (mask(map_2d(1)) == 0) return
    do branch = 1, 4
      ends(branch) = smap(1, sizes(branch), branch)
    end do
    do k = 0, nlayers
      along_x(map_wt(1) + k) = (height(ends(3) + k) - height(ends(1) + k)) / (sizes(1) + sizes(3) - 2)
      along_y(map_wt(1) + k) = (height(ends(4) + k) - height(ends(2) + k)) / (sizes(2) + sizes(4) - 2)
    end do
  end subroutine slope_code
end module slope_kernel_mod

! A REGION stencil on a 2D field. The weights go by position in the list, which closes up at an edge.
module smooth_kernel_mod
  use argument_mod, only: arg_type, gh_field, gh_real, gh_read, gh_write, stencil, region, &
                          any_discontinuous_space_1, cell_column
  use constants_mod, only: i_def, r_def
  use kernel_mod, only: kernel_type
  implicit none
  private

  type, public, extends(kernel_type) :: smooth_kernel_type
    type(arg_type) :: meta_args(2) = (/                                  &
      arg_type(gh_field, gh_real, gh_write, any_discontinuous_space_1),  &
      arg_type(gh_field, gh_real, gh_read,  any_discontinuous_space_1, stencil(region)) /)
    integer :: operates_on = cell_column
  contains
    procedure, nopass :: smooth_code
  end type

  public :: smooth_code

contains

  subroutine smooth_code(nlayers, smooth, rough, cells, smap, ndf, undf, map)
    integer(i_def), intent(in) :: nlayers, cells, ndf, undf
    integer(i_def), intent(in) :: smap(ndf, cells), map(ndf)
    real(r_def), intent(inout) :: smooth(undf)
    real(r_def), intent(in) :: rough(undf)
    integer(i_def) :: cell

    smooth(map(1)) = 0
    do cell = 1, cells
      smooth(map(1)) = smooth(map(1)) + rough(smap(1, cell)) / (1 + cell)
    end do
  end subroutine smooth_code
end module smooth_kernel_mod

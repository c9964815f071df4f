! A search that ends at another level in each column, and then reads that level.
module cloud_base_kernel_mod
  use argument_mod, only: arg_type, gh_field, gh_scalar, gh_real, gh_integer, gh_logical, gh_read, gh_write, &
                          any_discontinuous_space_1, owned_and_halo_cell_column
  use constants_mod, only: i_def, l_def, r_def
  use fs_continuity_mod, only: wtheta
  use kernel_mod, only: kernel_type
  implicit none
  private

  type, public, extends(kernel_type) :: cloud_base_kernel_type
    type(arg_type) :: meta_args(6) = (/                                     &
      arg_type(gh_field,  gh_real,    gh_write, any_discontinuous_space_1), &
      arg_type(gh_field,  gh_integer, gh_write, any_discontinuous_space_1), &
      arg_type(gh_field,  gh_real,    gh_read,  wtheta),                    &
      arg_type(gh_field,  gh_real,    gh_read,  wtheta),                    &
      arg_type(gh_scalar, gh_integer, gh_read),                             &
      arg_type(gh_scalar, gh_logical, gh_read) /)
    integer :: operates_on = owned_and_halo_cell_column
  contains
    procedure, nopass :: cloud_base_code
  end type

  public :: cloud_base_code

contains

  subroutine cloud_base_code(nlayers, base, level, humidity, height, lowest, above_ground, &
                             ndf_2d, undf_2d, map_2d, ndf_wt, undf_wt, map_wt)
    integer(i_def), intent(in) :: nlayers, lowest, ndf_2d, undf_2d, ndf_wt, undf_wt
    integer(i_def), intent(in) :: map_2d(ndf_2d), map_wt(ndf_wt)
    real(r_def), intent(inout) :: base(undf_2d)
    integer(i_def), intent(inout) :: level(undf_2d)
    real(r_def), intent(in) :: humidity(undf_wt), height(undf_wt)
    logical(l_def), intent(in) :: above_ground
    integer(i_def) :: k

    do k = lowest, nlayers - 1
      if (humidity(map_wt(1) + k) > 1) exit
    end do
    level(map_2d(1)) = k
    base(map_2d(1)) = height(map_wt(1) + k)
    if (above_ground) base(map_2d(1)) = base(map_2d(1)) - height(map_wt(1))
  end subroutine cloud_base_code
end module cloud_base_kernel_mod

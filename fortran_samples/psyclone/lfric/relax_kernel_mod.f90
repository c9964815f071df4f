! A kernel on single dofs, of any space.
module relax_kernel_mod
  use argument_mod, only: arg_type, gh_field, gh_scalar, gh_real, gh_read, gh_readwrite, any_space_1, dof
  use constants_mod, only: r_def
  use kernel_mod, only: kernel_type
  implicit none
  private

  type, public, extends(kernel_type) :: relax_kernel_type
    type(arg_type) :: meta_args(3) = (/                        &
      arg_type(gh_field,  gh_real, gh_readwrite, any_space_1), &
      arg_type(gh_field,  gh_real, gh_read,      any_space_1), &
      arg_type(gh_scalar, gh_real, gh_read) /)
    integer :: operates_on = dof
  contains
    procedure, nopass :: relax_code
  end type

  public :: relax_code

contains

  subroutine relax_code(state, goal, rate)
    real(r_def), intent(inout) :: state
    real(r_def), intent(in) :: goal, rate
    state = (state + abs(rate) * goal) / (1 + abs(rate))
  end subroutine relax_code
end module relax_kernel_mod

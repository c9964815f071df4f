! Gravity waves on a C grid. Like many GOcean kernels, these read neighbours that their metadata omits.
module wave_mod
  use argument_mod
  use grid_mod
  use kernel_mod
  use kind_params_mod
  implicit none
  private
  public :: set_drag, accelerate, accelerate_code, fill, fill_code

  real(go_wp) :: drag = 0

  type, extends(kernel_type) :: accelerate
    type(go_arg), dimension(5) :: meta_args = (/  &
      go_arg(go_readwrite, go_cu, go_pointwise),  &
      go_arg(go_read, go_ct, go_pointwise),       &
      go_arg(go_read, go_r_scalar, go_pointwise), &
      go_arg(go_read, go_grid_mask_t),            &
      go_arg(go_read, go_grid_dx_const) /)
    integer :: iterates_over = go_internal_pts
    integer :: index_offset = go_offset_ne
  contains
    procedure, nopass :: code => accelerate_code
  end type accelerate

  type, extends(kernel_type) :: fill
    type(go_arg), dimension(4) :: meta_args = (/         &
      go_arg(go_read, go_r_scalar, go_pointwise),        &
      go_arg(go_readwrite, go_ct, go_pointwise),         &
      go_arg(go_read, go_cu, go_stencil(010, 110, 010)), &
      go_arg(go_read, go_grid_area_t) /)
    integer :: iterates_over = go_internal_pts
    integer :: index_offset = go_offset_ne
  contains
    procedure, nopass :: code => fill_code
  end type fill

contains

  subroutine set_drag(value)
    real(go_wp), intent(in) :: value
    drag = value
  end subroutine set_drag

  subroutine accelerate_code(i, j, u, height, dt, tmask, dx)
    integer, intent(in) :: i, j, tmask(:, :)
    real(go_wp), intent(inout) :: u(:, :)
    real(go_wp), intent(in) :: height(:, :), dt, dx
    if (tmask(i, j) * tmask(i + 1, j) <= 0) return
    u(i, j) = (1 - drag) * u(i, j) - dt * (height(i + 1, j) - height(i, j)) / dx  ! hot
  end subroutine accelerate_code

  subroutine fill_code(i, j, dt, height, u, area)
    integer, intent(in) :: i, j
    real(go_wp), intent(in) :: dt, u(:, :), area(:, :)
    real(go_wp), intent(inout) :: height(:, :)
    real(go_wp) :: outflow
    outflow = u(i, j) - u(i - 1, j) + 0.25_go_wp * (u(i, j + 1) - u(i, j - 1))
    height(i, j) = height(i, j) - dt * outflow / area(i, j)  ! hot
  end subroutine fill_code
end module wave_mod

! Fills in the fields of wave_alg.f90 by hand, so that it needs only the types of dl_esm_inf.
module basin_mod
  use field_mod, only: r2d_field
  use grid_mod, only: grid_type
  use kind_params_mod, only: go_wp
  implicit none
  integer, parameter :: nx = 19, ny = 12

contains

  function irregular(seed) result(values)
    integer, intent(in) :: seed
    real(go_wp) :: values(nx, ny)
    integer :: n
    values = reshape([(sin(0.37_go_wp * n * (n + seed)), n = 1, nx * ny)], [nx, ny])
  end function irregular

  subroutine make_grid(grid)
    type(grid_type), intent(out) :: grid
    grid%dx = 1.5
    grid%area_t = irregular(1) + 2
    grid%tmask = merge(1, 0, irregular(2) > -0.7)
  end subroutine make_grid

  subroutine make_field(field, grid, seed, xstop)
    type(r2d_field), intent(out) :: field
    type(grid_type), target, intent(in) :: grid
    integer, intent(in) :: seed, xstop
    field%grid => grid
    field%data = irregular(seed)
    field%internal%xstart = 2
    field%internal%xstop = xstop
    field%internal%ystart = 2
    field%internal%ystop = ny - 1
  end subroutine make_field

  subroutine show(field)
    type(r2d_field), intent(in) :: field
    print '(19es14.6)', field%data
  end subroutine show
end module basin_mod

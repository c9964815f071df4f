! An algorithm for `psyclone -api gocean`.
program wave
  use basin_mod, only: make_field, make_grid, nx, show
  use field_mod, only: r2d_field
  use grid_mod, only: grid_type
  use kind_params_mod, only: go_wp
  use wave_mod, only: accelerate, fill, set_drag
  implicit none
  type(grid_type), target :: grid
  type(r2d_field) :: u, height
  real(go_wp) :: dt
  integer :: step

  call make_grid(grid)
  call make_field(u, grid, 3, nx - 2)
  call make_field(height, grid, 4, nx - 1)
  call set_drag(0.0625_go_wp)
  dt = 0.25
  do step = 1, 5
    call invoke(accelerate(u, height, dt), fill(dt, height, u))
  end do
  call show(u)
  call show(height)
end program wave

! The state of a shallow sea on a staggered grid.
module basin
  implicit none

  type :: sea
    integer :: nx, ny
    real, allocatable :: height(:, :), u(:, :), v(:, :)
    logical, allocatable :: wet(:, :)
  end type sea

contains

  subroutine fill(s, nx, ny)
    type(sea), intent(out) :: s
    integer, intent(in) :: nx, ny
    integer :: i, j
    s%nx = nx
    s%ny = ny
    allocate (s%height(nx, ny), s%wet(nx, ny))
    allocate (s%u(0:nx, ny), s%v(nx, 0:ny), source=0.0)
    do j = 1, ny
      do i = 1, nx
        s%wet(i, j) = (i - 8)**2 + (j - 3)**2 > 2
        s%height(i, j) = exp(-0.2 * ((i - 4)**2 + (j - 5)**2)) + 0.05 * sin(1.7 * i * j)
      end do
    end do
  end subroutine fill

end module basin

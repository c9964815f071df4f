! One forward-backward step of the linear shallow-water equations, periodic from west to east.
module dynamics
  use basin, only: sea
  implicit none
  private
  public :: advance

  real, parameter :: gravity = 9.81, depth = 10, spacing = 100

contains

  subroutine advance(s, dt)
    type(sea), intent(inout) :: s
    real, intent(in) :: dt
    integer :: i, j

    do j = 1, s%ny
      do i = 1, s%nx - 1
        if (s%wet(i, j) .and. s%wet(i+1, j)) s%u(i, j) = s%u(i, j) - dt * push(s%height(i, j), s%height(i+1, j)) ! hot
      end do
    end do
    s%u(s%nx, :) = s%u(s%nx, :) - dt * push(s%height(s%nx, :), s%height(1, :)) ! hot
    s%u(0, :) = s%u(s%nx, :) ! hot

    do j = 1, s%ny - 1
      do i = 1, s%nx
        if (.not. (s%wet(i, j) .and. s%wet(i, j+1))) cycle
        s%v(i, j) = s%v(i, j) - dt * push(s%height(i, j), s%height(i, j+1)) ! hot
      end do
    end do

    s%height = s%height - dt * depth / spacing * (s%u(1:, :) - s%u(:s%nx-1, :) + s%v(:, 1:) - s%v(:, :s%ny-1)) ! hot
  end subroutine advance

  elemental real function push(behind, ahead)
    real, intent(in) :: behind, ahead
    push = gravity * (ahead - behind) / spacing
  end function push

end module dynamics

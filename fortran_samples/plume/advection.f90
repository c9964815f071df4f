! First-order upwind transport, in a wind that changes from place to place.
module advection
  implicit none
contains
  subroutine advect(tracer, u, v, work)
    real, intent(inout) :: tracer(:, :)
    real, intent(in) :: u(:, :), v(:, :)  ! Courant numbers
    real, intent(out) :: work(:, :)
    real :: along_x, along_y
    integer :: i, j

    do j = 2, size(tracer, 2) - 1
      do i = 2, size(tracer, 1) - 1
        along_x = merge(tracer(i, j) - tracer(i-1, j), tracer(i+1, j) - tracer(i, j), u(i, j) > 0) ! hot
        along_y = merge(tracer(i, j) - tracer(i, j-1), tracer(i, j+1) - tracer(i, j), v(i, j) > 0) ! hot
        work(i, j) = tracer(i, j) - u(i, j) * along_x - v(i, j) * along_y ! hot
      end do
    end do
    do j = 2, size(tracer, 2) - 1
      do i = 2, size(tracer, 1) - 1
        tracer(i, j) = work(i, j) ! hot
      end do
    end do
  end subroutine advect
end module advection

program five_point
  implicit none
  integer, parameter :: n = 128
  real :: u(n, n), v(n, n)
  integer :: i, j, step

  do j = 1, n
    do i = 1, n
      u(i, j) = real(mod(13*i*i + 5*j + i*j, 47)) / 47.0
    end do
  end do
  v = u
  do step = 1, NSTEPS
    do j = 2, n - 1
      do i = 2, n - 1
        v(i, j) = 0.2 * (u(i, j) + u(i-1, j) + u(i+1, j) + u(i, j-1) + u(i, j+1)) ! hot
      end do
    end do
    u = v
  end do
  write (*, '(6es16.7)') u
end program

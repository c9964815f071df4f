! Real(8) on pairs: each loop either stays on the device or is handed over, as its comment says.
program double
  implicit none
  integer, parameter :: n = 24
  real(8), parameter :: fill = -999.9d0
  real(8) :: u(n), v(n), w(n), c(n), r(n), dt, change
  integer :: i, step, sweeps

  r = [(0.5d0 + mod(7*i*i + 11*i, 23)/29d0, i = 1, n)]
  u = 0; u(1) = 1; v = merge(fill, r, r > 1); v(5) = huge(1d0); w = 0
  do step = 1, 12  ! device: a front, beside fill values
    u(2:n-1) = u(2:n-1) + 1d-4*(u(1:n-2) - 2*u(2:n-1) + u(3:n))
    w(2:) = merge(v(:n-1), w(2:) + v(:n-1)*r(2:), v(:n-1) == fill .or. v(:n-1) > 1d300)
  end do
  print *, w == fill, w == huge(1d0)
  print '(48es25.16e3)', u, merge(0d0, w, abs(w) > 900)

  c = 0; c(1) = 1
  do step = 1, 12  ! underflow: the same front, whose logarithm the program wants
    c(2:n-1) = c(2:n-1) + 1d-4*(c(1:n-2) - 2*c(2:n-1) + c(3:n))
  end do
  print '(48es25.16e3)', log10(c(:12))

  u = r; change = 1; sweeps = 0
  do while (change > 1.5d-15)  ! close-call: a tolerance that only 53 bits reach
    u(2:n-1) = (r(2:n-1) + u(1:n-2) + u(3:n))/4.3d0
    change = maxval(abs(4.3d0*u(2:n-1) - r(2:n-1) - u(1:n-2) - u(3:n)))
    sweeps = sweeps + 1
  end do
  print *, sweeps

  dt = 0.1d0 + command_argument_count()
  do step = 1, 2  ! close-call: coordinates on a threshold
    do i = 2, n
      if (i*dt <= 0.3d0 .or. i*dt == 0.7d0) u(i) = u(i)*r(i-1)
    end do
  end do
  print '(48es25.16e3)', u
end program double

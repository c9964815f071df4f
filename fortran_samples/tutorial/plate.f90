! Heat spreads through a plate. docs/tutorial.md ports this program; as it stands, it cannot be offloaded.
program plate
  implicit none
  integer, parameter :: nx = 30, ny = 20, steps = 40
  double precision :: t(nx, ny), next(nx, ny)
  integer :: i, j, step, noise = 1

  do j = 1, ny
    do i = 1, nx
      t(i, j) = 20 + mod(37 * i * i + 11 * j + 5 * i * j, 61)
    end do
  end do
  next = t

  do step = 1, steps
    do j = 2, ny - 1
      do i = 2, nx - 1
        noise = mod(75 * noise + 74, 101)
        next(i, j) = 0.25d0 * (t(i-1, j) + t(i+1, j) + t(i, j-1) + t(i, j+1)) + 1d-4 * noise
      end do
    end do
    t = next
    if (mod(step, 20) == 0) print '(a, i4, a, f8.3)', 'step', step, ': the centre is at', t(nx / 2, ny / 2)
  end do
  print '(a, f8.3)', 'the mean is', sum(t) / size(t)
end program plate

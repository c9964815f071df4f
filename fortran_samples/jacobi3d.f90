! Jacobi iteration for Poisson's equation in a box. Each PE holds one column of the grid.
! launches: 1
program jacobi3d
  implicit none
  integer, parameter :: nx = 8, ny = 6, nz = 24, steps = 10
  real, parameter :: h = 0.1
  real :: u(nz, ny, nx), unew(nz, ny, nx), f(nz, ny, nx)
  integer :: i, j, k, step

  do i = 1, nx
    do j = 1, ny
      do k = 1, nz
        u(k, j, i) = sin(0.9 * i + 1.7 * j + 0.3 * k * k)
        f(k, j, i) = cos(0.4 * i * j + 0.8 * k)
      end do
    end do
  end do
  unew = u

  do step = 1, steps
    do i = 2, nx - 1
      do j = 2, ny - 1
        do k = 2, nz - 1
          unew(k, j, i) = (u(k, j, i-1) + u(k, j, i+1) + u(k, j-1, i) + u(k, j+1, i) & ! hot
                           + u(k-1, j, i) + u(k+1, j, i) - h**2 * f(k, j, i)) / 6.0
        end do
      end do
    end do
    u = unew ! hot
  end do

  print '(6es15.6)', u
end program jacobi3d

! An acoustic wave through layered rock, eighth order in space: a 25-point star.
! A wavelet is fed in at one point and a receiver records another.
! launches: 1
program seismic_wave
  implicit none
  integer, parameter :: nx = 5, ny = 4, nz = 20, radius = 4, steps = 12
  real, parameter :: weight(0:radius) = [-205.0 / 72, 8.0 / 5, -1.0 / 5, 8.0 / 315, -1.0 / 560]
  real, dimension(1-radius:nz+radius, 1-radius:ny+radius, 1-radius:nx+radius) :: old, now, new
  real :: courant2(nz, ny, nx), wavelet(steps), trace(steps), laplacian, t
  integer :: i, j, k, r, step

  old = 0
  now = 0
  new = 0
  do concurrent (k = 1:nz, j = 1:ny, i = 1:nx)
    courant2(k, j, i) = 0.05 + 0.02 * ((k + i + 2 * j) / 7)
  end do
  do step = 1, steps
    t = 0.4 * (step - 4)
    wavelet(step) = (1 - 2 * t**2) * exp(-t**2)
  end do

  do step = 1, steps
    do i = 1, nx
      do j = 1, ny
        do k = 1, nz
          laplacian = 3 * weight(0) * now(k, j, i)
          do r = 1, radius
            laplacian = laplacian + weight(r) * (now(k, j, i-r) + now(k, j, i+r) + now(k, j-r, i) & ! hot
                                                 + now(k, j+r, i) + now(k-r, j, i) + now(k+r, j, i))
          end do
          new(k, j, i) = 2 * now(k, j, i) - old(k, j, i) + courant2(k, j, i) * laplacian ! hot
        end do
      end do
    end do
    new(9, 2, 3) = new(9, 2, 3) + wavelet(step) ! hot
    trace(step) = new(11, 3, 2) ! hot
    old = now ! hot
    now = new ! hot
  end do

  print '(6es15.6)', trace
  print '(20es15.6)', now(1:nz, 1:ny, 1:nx)
end program seismic_wave

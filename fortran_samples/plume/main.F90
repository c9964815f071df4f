! Smoke from a chimney. CMakeLists.txt builds it twice: as it is, and through f2wse.
! launches: 1
#include "grid.h"
program plume
  use advection
  implicit none
  real :: smoke(NX, NY), u(NX, NY), v(NX, NY), work(NX, NY)
  integer :: i, j, step

  do j = 1, NY
    do i = 1, NX
      u(i, j) = 0.3 * cos(0.3 * j) + 0.1
      v(i, j) = 0.3 * sin(0.4 * i)
      smoke(i, j) = 0.01 * mod(7 * i * i + 3 * j + i * j, 23)
    end do
  end do

  do step = 1, STEPS
    smoke(6, 4) = smoke(6, 4) + 0.5 ! hot
    call advect(smoke, u, v, work)
  end do
  print '(6es15.6)', smoke
end program plume

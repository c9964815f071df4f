! Waves around an island, in three files: modules, a derived type, a land mask and a periodic edge.
! launches: 1
program shallow_water
  use basin
  use dynamics
  implicit none
  type(sea) :: s
  integer :: step

  call fill(s, 11, 8)
  do step = 1, 15
    call advance(s, dt=4.0)
  end do
  print '(11es14.5)', s%height, s%u, s%v
end program shallow_water

! Conway's game of life on a torus: integers, array syntax, cshift and WHERE.
! launches: 1
program game_of_life
  implicit none
  integer, parameter :: width = 12, height = 9, generations = 8
  integer :: alive(width, height), row(width, height), neighbours(width, height)
  integer :: i, j, generation

  do concurrent (i = 1:width, j = 1:height)
    alive(i, j) = merge(1, 0, mod(5 * i * i + 3 * j + i * j * j, 11) < 4)
  end do

  do generation = 1, generations
    row = alive + cshift(alive, 1, dim=1) + cshift(alive, -1, dim=1) ! hot
    neighbours = row + cshift(row, 1, dim=2) + cshift(row, -1, dim=2) - alive ! hot
    where (neighbours == 3)
      alive = 1 ! hot
    elsewhere (neighbours /= 2)
      alive = 0 ! hot
    end where
  end do

  print '(12i2)', alive
end program game_of_life

! A loop between two grids comes to count the points of the coarser one.
real :: fine(21), coarse(11)
read *, fine, coarse
do n = 1, 3
  do i = 3, 19, 2
    coarse((i + 1)/2) = fine(i - 1) + fine(i + 1)
  end do
  do i = 2, 20
    if (mod(i, 2) == 0) fine(i) = coarse(i/2) + coarse(i/2 + 1)
  end do
end do
print *, fine, coarse
end

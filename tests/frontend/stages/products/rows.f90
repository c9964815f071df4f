! The sums leave the loop over the rows, which keeps its dot product.
integer :: first(41), column(200)
real :: a(200), p(40), q(40)
read *, first, column, a, p
do n = 1, 3
  pq = 0
  do i = 1, 40
    s = 0
    do k = first(i), first(i + 1) - 1
      s = s + a(k)*p(column(k))
    end do
    q(i) = s
    pq = pq + p(i)*s
  end do
  p = q/pq
end do
print *, p
end

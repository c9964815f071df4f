! expect: offload
! launches: 1
! Routines with the interfaces and the habits of the BLAS: options as letters, checks of the arguments, early
! returns, increments, and loops that are unrolled by hand. Conjugate gradients converge to twelve digits.
program blas
  implicit none
  integer, parameter :: n = 23, m = 11, k = 3
  real(8) :: a(n + 2, n), x(n), r(n), p(n), q(n), d(m, n), e(k, n), c(m, k), rr, old, alpha
  real(8), external :: ddot
  integer :: i, j, step
  a = reshape([((1d0 / (i + j) + merge(9d0, 0d0, i == j), i = 1, n + 2), j = 1, n)], shape(a))
  d = reshape([(sin(dble(i * i)), i = 1, size(d))], shape(d))
  e = reshape([(cos(dble(i * i)), i = 1, size(e))], shape(e))
  r = [(mod(7 * i, 5) + 0.1d0, i = 1, n)]
  x = 0
  p = r
  rr = ddot(n, r, 1, r, 1)
  do step = 1, 20
    call dgemv('Transpose', n, n, 1d0, a, n + 2, p, 1, 0d0, q, 1)
    alpha = rr / ddot(n, p, 1, q, 1)
    call daxpy(n, alpha, p, 1, x, 1)
    call dgemv('n', n, n, -alpha, a, n + 2, p, 1, 1d0, r, 1)
    old = rr
    rr = ddot(n, r, 1, r, 1)
    if (sqrt(rr) < 1d-11) exit
    p = r + rr / old * p
  end do
  print *, step
  print '(*(es25.16))', x
  c = 1
  call dgemm('N', 'T', m, k, n, 0.5d0, d, m, e, k, 2d0, c, m)
  print '(*(es25.16))', c
end program

logical function lsame(given, capital)
  character :: given, capital
  integer :: code
  code = ichar(given)
  if (code >= ichar('a') .and. code <= ichar('z')) code = code - 32
  lsame = code == ichar(capital)
end function

subroutine xerbla(name, argument)
  character(*) :: name
  integer :: argument
  print *, name, ' was given a bad argument', argument
  stop 1
end subroutine

real(8) function ddot(n, x, incx, y, incy)
  real(8) :: x(*), y(*), total
  total = 0
  if (incx == 1 .and. incy == 1) then
    left = mod(n, 3)
    do i = 1, left
      total = total + x(i) * y(i)
    end do
    do i = left + 1, n, 3
      total = total + x(i) * y(i) + x(i + 1) * y(i + 1) + x(i + 2) * y(i + 2)
    end do
  else
    do i = 0, n - 1
      total = total + x(1 + i * incx) * y(1 + i * incy)
    end do
  end if
  ddot = total
end function

subroutine daxpy(n, factor, x, incx, y, incy)
  real(8) :: factor, x(*), y(*)
  if (n <= 0 .or. factor == 0) return
  if (incx == 1 .and. incy == 1) then
    left = mod(n, 2)
    do i = 1, left
      y(i) = y(i) + factor * x(i)
    end do
    if (n < 2) return
    do i = left + 1, n, 2
      y(i) = y(i) + factor * x(i)
      y(i + 1) = y(i + 1) + factor * x(i + 1)
    end do
  else
    do i = 0, n - 1
      y(1 + i * incy) = y(1 + i * incy) + factor * x(1 + i * incx)
    end do
  end if
end subroutine

subroutine dgemv(trans, m, n, alpha, a, lda, x, incx, beta, y, incy)
  character :: trans
  real(8) :: alpha, beta, a(lda, *), x(*), y(*), t
  logical :: lsame
  if (.not. (lsame(trans, 'N') .or. lsame(trans, 'T'))) then
    call xerbla('dgemv', 1)
  else if (lda < max(1, m)) then
    call xerbla('dgemv', 6)
  end if
  if (m == 0 .or. n == 0 .or. (alpha == 0 .and. beta == 1)) return
  length = merge(m, n, lsame(trans, 'N'))
  if (beta /= 1) then
    iy = 1
    do i = 1, length
      if (beta == 0) then
        y(iy) = 0
      else
        y(iy) = beta * y(iy)
      end if
      iy = iy + incy
    end do
  end if
  if (alpha == 0) return
  if (lsame(trans, 'N')) then
    jx = 1
    do j = 1, n
      t = alpha * x(jx)
      iy = 1
      do i = 1, m
        y(iy) = y(iy) + t * a(i, j)
        iy = iy + incy
      end do
      jx = jx + incx
    end do
  else
    jy = 1
    do j = 1, n
      t = 0
      ix = 1
      do i = 1, m
        t = t + a(i, j) * x(ix)
        ix = ix + incx
      end do
      y(jy) = y(jy) + alpha * t
      jy = jy + incy
    end do
  end if
end subroutine

! A is never transposed here.
subroutine dgemm(transa, transb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc)
  character :: transa, transb
  real(8) :: alpha, beta, a(lda, *), b(ldb, *), c(ldc, *), t
  logical :: lsame, is_plain
  is_plain = lsame(transb, 'N')
  if (.not. lsame(transa, 'N')) call xerbla('dgemm', 1)
  if (ldb < max(1, merge(k, n, is_plain))) call xerbla('dgemm', 10)
  if (m == 0 .or. n == 0) return
  do j = 1, n
    if (beta == 0) then
      do i = 1, m
        c(i, j) = 0
      end do
    else if (beta /= 1) then
      do i = 1, m
        c(i, j) = beta * c(i, j)
      end do
    end if
    do l = 1, k
      if (is_plain) then
        t = alpha * b(l, j)
      else
        t = alpha * b(j, l)
      end if
      do i = 1, m
        c(i, j) = c(i, j) + t * a(i, l)
      end do
    end do
  end do
end subroutine

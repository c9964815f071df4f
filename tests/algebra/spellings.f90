! expect: offload
! The same few operations as different authors write them. Nothing is square or regular unless it must be.
module matrices
  implicit none
  integer, parameter :: m = 23, n = 29, nv = 5, room = 260, wide = 12
  type sparse
    integer :: rows
    integer, allocatable :: first(:), column(:)
    real, allocatable :: entry(:)
  end type
  real :: dense(m, n), x(n), xs(n, nv), bias(m), square(m, m)
  integer :: ptr(m + 1), col(room), row(room), nnz                ! by rows
  real :: val(room)
  integer :: cptr(n + 1), crow(room)                              ! by columns
  real :: cval(room)
  integer :: ecol(m, wide), elen(m)                               ! padded rows
  real :: eval(m, wide)
  integer :: tptr(m + 1), tcol(room), diag(m)                     ! square, with a strong diagonal
  real :: tval(room)
  integer :: lptr(m + 1), lind(room)                              ! its upper triangle, diagonal first
  real :: lval(room)
contains
  subroutine set_up()
    integer :: i, j, k, l
    do j = 1, n
      x(j) = 0.1*mod(j*j + 3*j, 17) - 0.4
      xs(j, :) = [(0.1*mod(j*k + k*k + 5*j, 13) - 0.3, k = 1, nv)]
      dense(:, j) = [(0.05*mod(3*i*i + 7*j + i*j, 23) - 0.4, i = 1, m)]
    end do
    bias = [(0.2*mod(5*i, 7) - 0.5, i = 1, m)]
    nnz = 0; ecol = 0; eval = 0; elen = 0; col = -9; row = -9; val = 1e30
    do i = 1, m
      ptr(i) = nnz + 1
      do j = n, 1, -1
        if (.not. kept(i, j)) cycle
        nnz = nnz + 1; row(nnz) = i; col(nnz) = j; val(nnz) = dense(i, j)
        elen(i) = elen(i) + 1; ecol(i, elen(i)) = j; eval(i, elen(i)) = dense(i, j)
      end do
    end do
    ptr(m + 1) = nnz + 1
    k = 0
    do j = 1, n
      cptr(j) = k + 1
      do i = 1, m
        if (.not. kept(i, j)) cycle
        k = k + 1; crow(k) = i; cval(k) = dense(i, j)
      end do
    end do
    cptr(n + 1) = k + 1
    k = 0; l = 0
    do i = 1, m
      tptr(i) = k + 1; lptr(i) = l + 1
      do j = 1, m
        square(i, j) = merge(3.0 + 0.1*i, 0.3*dense(i, j), i == j)
        if (.not. (kept(i, j) .or. i == j)) cycle
        k = k + 1; tcol(k) = j; tval(k) = merge(2.0 + 0.1*i, dense(i, j), i == j)
        if (i == j) diag(i) = k
        if (j < i) cycle
        l = l + 1; lind(l) = j; lval(l) = tval(k)
      end do
    end do
    tptr(m + 1) = k + 1; lptr(m + 1) = l + 1
  end subroutine

  logical function kept(i, j)
    integer, intent(in) :: i, j
    kept = mod(i, 7) /= 3 .and. mod(3*i*i + 5*j + i*j*j, 19) < 4
  end function

  subroutine show(values)
    real, intent(in) :: values(:)
    write (*, '(6es16.7)') values
  end subroutine

  subroutine multiply(a, from, to)
    type(sparse), intent(in) :: a
    real, intent(in) :: from(:)
    real, intent(out) :: to(:)
    integer :: i, first, last
    do i = 1, a%rows
      first = a%first(i)
      last = a%first(i + 1) - 1
      to(i) = dot_product(a%entry(first:last), from(a%column(first:last))) ! hot
    end do
  end subroutine

  pure function layer(w, input) result(output)
    real, intent(in) :: w(:, :), input(:)
    real :: output(size(w, 1))
    output = tanh(matmul(w, input)) ! hot
  end function
end module

subroutine amux(n, x, y, a, ja, ia)
  integer n, ja(*), ia(*), i, k
  real x(*), y(*), a(*), t
  do 100 i = 1, n
    t = 0.0 ! hot
    do 99 k = ia(i), ia(i + 1) - 1
      t = t + a(k)*x(ja(k)) ! hot
99  continue
    y(i) = t ! hot
100 continue
end subroutine

subroutine gemv(m, n, a, lda, x, y)
  integer m, n, lda, i, j
  real a(lda, *), x(*), y(*), t
  write (*, '(i4)') m
  do j = 1, n
    t = 2.0*x(j)
    do i = 1, m
      y(i) = y(i) + t*a(i, j) ! hot
    end do
  end do
end subroutine

subroutine sparse_times_vector()
  use matrices
  implicit none
  type(sparse) :: a
  real :: y(m), z(n), r(m), y0(0:m - 1), x0(0:n - 1), basis(m, 3), s, xi, alpha
  integer :: i, j, k, p0(0:m), c0(0:room - 1), order(m)

  call amux(m, x, y, val, col, ptr)
  call show(y)

  a = sparse(m, ptr, col(:nnz), val(:nnz))
  call multiply(a, xs(:, 2), y)
  call show(y)

  p0 = ptr - 1; c0 = col - 1; x0 = x
  do i = 0, m - 1
    y0(i) = 0 ! hot
    do k = p0(i) + 1, p0(i + 1)
      j = c0(k - 1)
      y0(i) = x0(j)*val(k) + y0(i) ! hot
    end do
  end do
  call show(y0)

  alpha = y(2)
  do i = m, 1, -1
    s = 0
    do k = ptr(i + 1) - 1, ptr(i), -1
      s = s + val(k)*x(col(k)) ! hot
    end do
    y(i) = alpha*s + 0.5*y(i) ! hot
    r(i) = bias(i) - s ! hot
  end do
  call show([y, r])
  write (*, '(2i4, es16.7)') i, k, s

  y = 0 ! hot
  do j = 1, n
    xi = x(j)
    do k = cptr(j), cptr(j + 1) - 1
      y(crow(k)) = y(crow(k)) + cval(k)*xi ! hot
    end do
  end do
  call show(y)

  z = x
  call show(z)
  do i = 1, m
    do k = ptr(i), ptr(i + 1) - 1
      z(col(k)) = z(col(k)) - val(k)*bias(i) ! hot
    end do
  end do
  call show(z)

  y = bias ! hot
  do k = nnz, 1, -1
    i = row(k)
    j = col(k)
    y(i) = y(i) + val(k)*x(j) ! hot
  end do
  y = max(y, 0.0) ! hot
  call show(y)

  y = 0
  do k = 1, wide
    do i = 1, m
      if (ecol(i, k) > 0) y(i) = y(i) + eval(i, k)*x(ecol(i, k)) ! hot
    end do
  end do
  call show(y)

  do i = 1, m
    s = 0
    do k = 1, wide
      if (ecol(i, k) == 0) exit
      s = s + eval(i, k)*x(ecol(i, k)) ! hot
    end do
    y(i) = s
  end do
  call show(y)

  do i = 1, m
    s = 0
    do k = 1, wide
      j = ecol(i, k)
      if (j < 1) cycle
      s = s + eval(i, k)*x(j) ! hot
    end do
    y(i) = s
  end do
  call show(y)

  order = [(1 + mod(5*i, m), i = 1, m)]
  do i = 1, m
    s = 0
    do k = 1, elen(i)
      s = s + x(ecol(i, k)) ! hot
    end do
    if (elen(i) > 0) s = s/elen(i)
    y(order(i)) = s ! hot
  end do
  call show(y)

  y = 0
  do i = 1, m
    s = lval(lptr(i))*bias(i)
    do k = lptr(i) + 1, lptr(i + 1) - 1
      s = s + lval(k)*bias(lind(k)) ! hot
      y(lind(k)) = y(lind(k)) + lval(k)*bias(i) ! hot
    end do
    y(i) = y(i) + s ! hot
  end do
  call show(y)

  basis(:, 1) = bias
  do j = 1, 2
    do i = 1, m
      basis(i, j + 1) = sum(tval(tptr(i):tptr(i + 1) - 1)*basis(tcol(tptr(i):tptr(i + 1) - 1), j)) ! hot
    end do
  end do
  call show(basis(:, 3))
end subroutine

subroutine solves()
  use matrices
  implicit none
  real :: y(m), b(m), ys(m, nv), s, d
  integer :: i, j, k, v

  do i = 1, m
    s = bias(i)
    do k = tptr(i), diag(i) - 1
      s = s - tval(k)*y(tcol(k)) ! hot
    end do
    y(i) = s ! hot
  end do
  do i = m, 1, -1
    do k = diag(i) + 1, tptr(i + 1) - 1
      y(i) = y(i) - tval(k)*y(tcol(k)) ! hot
    end do
    y(i) = y(i)/tval(diag(i)) ! hot
  end do
  call show(y)

  do i = m, 1, -1
    s = 0
    do k = lptr(i), lptr(i + 1) - 1
      if (lind(k) == i) then
        d = lval(k) ! hot
      else
        s = s + lval(k)*y(lind(k)) ! hot
      end if
    end do
    y(i) = (bias(i) - s)/d ! hot
  end do
  call show(y)

  do i = 1, m
    s = x(i)
    do k = tptr(i), tptr(i + 1) - 1
      if (tcol(k) >= i) then
        d = tval(k)
        exit
      end if
      s = s - tval(k)*y(tcol(k)) ! hot
    end do
    y(i) = s/d ! hot
  end do
  call show(y)

  y(1) = 0.75
  do i = 2, m
    y(i) = (bias(i) - sum(tval(tptr(i):diag(i) - 1)*y(tcol(tptr(i):diag(i) - 1))))/tval(diag(i)) ! hot
  end do
  call show(y)

  y = bias ! hot
  do j = 1, m
    y(j) = y(j)/lval(lptr(j)) ! hot
    do k = lptr(j) + 1, lptr(j + 1) - 1
      y(lind(k)) = y(lind(k)) - lval(k)*y(j) ! hot
    end do
  end do
  call show(y)

  b = x(:m)
  call show(b)
  do j = m, 1, -1
    s = b(j)/tval(diag(j))
    y(j) = s ! hot
    do k = tptr(j), diag(j) - 1
      b(tcol(k)) = b(tcol(k)) - tval(k)*s ! hot
    end do
  end do
  call show([y, b])

  do j = 1, m
    do k = lptr(j) + 1, lptr(j + 1) - 1
      b(lind(k)) = b(lind(k)) - lval(k)*b(j) ! hot
    end do
  end do
  call show(b)

  do i = 1, m
    ys(i, :) = xs(i, :) ! hot
    do k = tptr(i), diag(i) - 1
      ys(i, :) = ys(i, :) - tval(k)*ys(tcol(k), :) ! hot
    end do
    do v = 1, nv
      ys(i, v) = ys(i, v)/tval(diag(i)) ! hot
    end do
  end do
  call show([ys])

  do i = m, 1, -1
    y(i) = (bias(i) - dot_product(square(i, i + 1:m), y(i + 1:m)))/square(i, i) ! hot
  end do
  call show(y)
end subroutine

subroutine sparse_times_dense()
  use matrices
  implicit none
  real :: ys(m, nv), yt(nv, m), xt(nv, n), flat(m*nv), xflat(n*nv), out(room), u(m, nv), s, work(nv)
  integer :: i, j, k, v

  do i = 1, m
    do v = 1, nv
      s = 0
      do k = ptr(i), ptr(i + 1) - 1
        s = s + val(k)*xs(col(k), v) ! hot
      end do
      ys(i, v) = s ! hot
    end do
  end do
  call show([ys])

  xt = transpose(xs)
  call show([xt])
  do i = 1, m
    yt(:, i) = 0 ! hot
    do k = ptr(i), ptr(i + 1) - 1
      s = val(k)
      yt(:, i) = yt(:, i) + s*xt(:, col(k)) ! hot
    end do
  end do
  call show([yt])

  do i = 1, m
    work = 0 ! hot
    do k = ptr(i), ptr(i + 1) - 1
      do v = 1, nv
        work(v) = work(v) + val(k)*xs(col(k), v) ! hot
      end do
    end do
    ys(i, :) = 2*work ! hot
  end do
  call show([ys])

  do k = 1, nnz
    do v = 1, nv
      ys(row(k), v) = ys(row(k), v) + val(k)*xs(col(k), v) ! hot
    end do
  end do
  call show([ys])

  xflat = [xs]
  do v = 1, nv
    do i = 1, m
      flat((v - 1)*m + i) = 0 ! hot
      do k = ptr(i), ptr(i + 1) - 1
        flat((v - 1)*m + i) = flat((v - 1)*m + i) + val(k)*xflat(col(k) + n*(v - 1)) ! hot
      end do
    end do
  end do
  call show(flat)

  u = ys; out = 0
  do k = 1, nnz
    out(k) = val(k)*dot_product(u(row(k), :), xs(col(k), :)) ! hot
  end do
  call show(out)

  do v = 1, nv
    do i = 1, m
      do k = ptr(i), ptr(i + 1) - 1
        out(k) = out(k) + val(k)*u(i, v)*xt(v, col(k)) ! hot
      end do
    end do
  end do
  call show(out)

  do j = 1, n
    do k = cptr(j), cptr(j + 1) - 1
      out(k) = 0 ! hot
      do v = 1, nv
        out(k) = out(k) + xs(j, v)*u(crow(k), v) ! hot
      end do
      out(k) = out(k)*cval(k) ! hot
    end do
  end do
  call show(out)
end subroutine

subroutine dense_layers()
  use matrices
  implicit none
  real :: y(m), z(n), h(m), hidden(m), ys(m, nv), zs(n, nv), xt(nv, n), yt(nv, m), zt(nv, m), s
  real, allocatable :: grown(:, :)
  integer :: i, j, v

  y = bias
  call gemv(m, n, dense, m, x, y)
  call show(y)

  y = 0 ! hot
  do j = 1, n
    y = y + dense(:, j)*x(j) ! hot
  end do
  y = y + bias ! hot
  where (y < 0) y = 0.1*y ! hot
  z = matmul(y, dense) ! hot
  call show([y, z])

  do concurrent (i = 1:m)
    y(i) = sum(dense(i, :)*x) ! hot
    if (y(i) < 0) y(i) = 0 ! hot
  end do
  call show(y)

  z = matmul(transpose(dense), max(matmul(dense, x) + bias, 0.0)) ! hot
  call show(z)

  h = tanh(matmul(dense, x) + 0.1*matmul(square, y) + bias) ! hot
  call show(h)

  h = bias - matmul(square, h) ! hot
  call show(h)

  h = layer(dense, x) ! hot
  y = layer(square, h) ! hot
  call show(y)

  do v = 1, nv
    do i = 1, m
      ys(i, v) = bias(i) ! hot
    end do
    do j = 1, n
      do i = 1, m
        ys(i, v) = ys(i, v) + dense(i, j)*xs(j, v) ! hot
      end do
    end do
    do j = 1, n
      s = 0
      do i = 1, m
        s = s + dense(i, j)*ys(i, v) ! hot
      end do
      if (s < 0) s = 0
      zs(j, v) = 1/(1 + exp(-s)) ! hot
    end do
  end do
  call show([ys, zs])

  do v = 1, nv
    hidden = max(matmul(dense, xs(:, v)) + bias, 0.0) ! hot
    ys(:, v) = matmul(square, hidden) ! hot
  end do
  call show([ys])

  xt = transpose(xs)
  call show([xt])
  yt = matmul(xt, transpose(dense)) + spread(bias, 1, nv) ! hot
  zt = matmul(yt, square) ! hot
  call show([zt])

  allocate (grown(m, nv))
  grown = matmul(dense, xs) ! hot
  call show([grown])
end subroutine

program spellings
  use matrices
  call set_up()
  call sparse_times_vector()
  call solves()
  call sparse_times_dense()
  call dense_layers()
end program

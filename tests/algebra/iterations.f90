! expect: offload
! launches: 1
! Iterative methods as their authors write them. Each loop is one region, with all its products and solves.
module systems
  implicit none
  integer, parameter :: n = 43, m = 57, room = 7*m
  type csr
    integer :: rows
    integer, allocatable :: first(:), column(:)
    real, allocatable :: value(:)
  end type
  ! A is symmetric, B is not, and C has m rows. L is the strict lower triangle of A.
  integer :: ia(n + 1), ja(room), diagonal(n), il(n + 1), jl(room), ic(m + 1), jc(room), row(room), entries
  real :: a(room), b(room), l(room), c(room), d(n), rhs(n), dense(n, n)
contains
  subroutine set_up
    integer :: i, j, k, lower
    entries = 0
    lower = 0
    dense = 0
    do i = 1, n
      ia(i) = entries + 1
      il(i) = lower + 1
      do j = 1, n
        if (i /= j .and. (mod(i*j, 7) == 3 .or. all(abs(i - j) /= [1, 6, 17]))) cycle
        entries = entries + 1
        row(entries) = i
        ja(entries) = j
        a(entries) = merge(5.0 + mod(3*i, 4), -0.5 - 0.1*mod(i + j, 6), i == j)
        b(entries) = a(entries) + 0.05*mod(3*i + j, 5)
        dense(i, j) = a(entries)
        if (j == i) diagonal(i) = entries
        if (j >= i) cycle
        lower = lower + 1
        jl(lower) = j
        l(lower) = a(entries)
      end do
      d(i) = a(diagonal(i))
      rhs(i) = 1.0 + mod(7*i*i, 13)
    end do
    ia(n + 1) = entries + 1
    il(n + 1) = lower + 1
    ic(1) = 1
    !$f2wse host
    do i = 1, m
      ic(i + 1) = ic(i) + mod(i, 5)
      do k = ic(i), ic(i + 1) - 1
        jc(k) = 1 + mod(5*i + 11*k, n)
        c(k) = 0.3 + 0.1*mod(k*k, 9)
      end do
    end do
  end subroutine

  subroutine show(x)
    real, intent(in) :: x(:)
    write (*, '(6es16.7)') x
    write (*, '(///)')
  end subroutine

  subroutine amux(rows, x, y, value, column, first)
    integer :: rows, column(*), first(*), i, k
    real :: x(*), y(*), value(*), t
    do i = 1, rows
      t = 0.0
      do k = first(i), first(i + 1) - 1
        t = t + value(k)*x(column(k)) ! hot
      end do
      y(i) = t
    end do
  end subroutine

  function times(matrix, x) result(y)
    type(csr), intent(in) :: matrix
    real, intent(in) :: x(:)
    real :: y(matrix%rows)
    integer :: i
    do i = 1, matrix%rows
      associate (low => matrix%first(i), high => matrix%first(i + 1) - 1)
        y(i) = dot_product(matrix%value(low:high), x(matrix%column(low:high))) ! hot
      end associate
    end do
  end function

  real function dot(x, y)
    real, intent(in) :: x(n), y(n)
    integer :: i
    dot = 0
    do i = 1, n
      dot = dot + x(i)*y(i)
    end do
  end function
end module

module methods
  use systems
  implicit none
contains
  subroutine jacobi_preconditioner
    real :: x(n), r(n), z(n), p(n), q(n), rho, previous, alpha
    integer :: i, step
    x = 0
    r = rhs
    previous = 1
    do step = 1, 40
      do i = 1, n
        z(i) = r(i)/a(diagonal(i)) ! hot
      end do
      rho = dot(r, z)
      if (step == 1) then
        p = z
      else
        p = z + (rho/previous)*p
      end if
      call amux(n, p, q, a, ja, ia)
      alpha = rho/dot(p, q)
      x = x + alpha*p
      r = r - alpha*q
      previous = rho
      write (*, '(i4, es16.7)') step, sqrt(dot(r, r))
      if (sqrt(dot(r, r)) < 0.02) exit
    end do
    call show(x)
  end subroutine

  ! The forward solve goes by rows, and the backward one by columns of the same triangle.
  subroutine incomplete_cholesky
    real :: x(n), r(n), z(n), p(n), q(n), rho, previous, alpha, s
    integer :: i, k, step
    x = 0
    p = 0
    r = rhs
    previous = 1
    do step = 1, 3
      do i = 1, n
        s = r(i)
        do k = il(i), il(i + 1) - 1
          s = s - l(k)*z(jl(k)) ! hot
        end do
        z(i) = s/d(i)
      end do
      z = z*d
      rho = 0
      do i = n, 1, -1
        z(i) = z(i)/d(i)
        rho = rho + r(i)*z(i)
        do k = il(i), il(i + 1) - 1
          z(jl(k)) = z(jl(k)) - l(k)*z(i) ! hot
        end do
      end do
      p = z + (rho/previous)*p
      ! Only the lower triangle is stored.
      do i = 1, n
        q(i) = d(i)*p(i)
        do k = il(i), il(i + 1) - 1
          q(i) = q(i) + l(k)*p(jl(k)) ! hot
          q(jl(k)) = q(jl(k)) + l(k)*p(i) ! hot
        end do
      end do
      alpha = rho/dot_product(p, q)
      x = x + alpha*p
      r = r - alpha*q
      previous = rho
    end do
    call show(x)
  end subroutine

  subroutine bicgstab
    type(csr) :: matrix
    real, allocatable :: x(:), r(:), shadow(:), p(:), v(:), s(:), t(:)
    real :: rho, previous, alpha, omega
    integer :: step
    matrix = csr(n, ia, ja, b)
    allocate (x(n), p(n), v(n), s(n), t(n), source=0.0)
    r = rhs
    shadow = r
    previous = 1
    alpha = 1
    omega = 1
    step = 0
    do while (norm2(r) > 0.05 .and. step < 30)
      step = step + 1
      rho = sum(shadow*r)
      p(:) = r + (rho/previous)*(alpha/omega)*(p - omega*v)
      v(:) = times(matrix, p)
      alpha = rho/sum(shadow*v)
      s(:) = r - alpha*v
      t(:) = times(matrix, s)
      omega = sum(t*s)/sum(t*t)
      x(:) = x + alpha*p + omega*s
      r(:) = s - omega*t
      previous = rho
    end do
    write (*, *) step
    call show(x)
  end subroutine

  subroutine page_rank
    real :: rank(n), next(n), change
    integer :: links(n), k, step
    links = ia(2:) - ia(:n)
    rank = 1.0/n
    do step = 1, 50
      next = 0.15/n
      do k = 1, entries
        next(ja(k)) = next(ja(k)) + 0.85*rank(row(k))/links(row(k)) ! hot
      end do
      change = sum(abs(next - rank))
      rank = next
      if (change < 1e-3) exit
    end do
    write (*, *) step
    call show(rank)
  end subroutine

  subroutine dense_conjugate_gradients
    real :: x(n), r(n), p(n), q(n), rr, alpha
    integer :: step
    x = 0
    r = rhs
    p = r
    do step = 1, 4
      q = matmul(dense, p) ! hot
      rr = dot_product(r, r)
      alpha = rr/dot_product(p, q)
      x = x + alpha*p
      r = r - alpha*q
      p = r + dot_product(r, r)/rr*p
    end do
    call show(x)
  end subroutine

  ! The product with the transpose goes by columns, and passes over zeros.
  subroutine least_squares
    real :: x(n), r(m), t
    integer :: i, k, step
    x = 0
    do step = 1, 4
      call amux(m, x, r, c, jc, ic)
      do i = 1, m
        r(i) = max(mod(i, 7) - 1.0 - r(i), 0.0)
      end do
      do i = 1, m
        if (r(i) /= 0) then
          t = r(i)/(20 + step)
          do k = ic(i), ic(i + 1) - 1
            x(jc(k)) = x(jc(k)) + t*c(k) ! hot
          end do
        end if
      end do
    end do
    call show(x)
    call show(r)
  end subroutine

  subroutine over_relaxation
    real :: x(n), s, pivot, largest
    integer :: i, k, step
    x = 1
    do step = 1, 3
      largest = 0
      do i = 1, n
        s = rhs(i)
        do k = ia(i), ia(i + 1) - 1
          if (ja(k) == i) then
            pivot = b(k)
          else
            s = s - b(k)*x(ja(k)) ! hot
          end if
        end do
        largest = max(largest, abs(s/pivot - x(i)))
        x(i) = x(i) + 1.2*(s/pivot - x(i))
      end do
      write (*, '(es16.7)') largest
    end do
    call show(x)
  end subroutine

  ! Both factors lie in one array, and the backward solve works in place.
  subroutine incomplete_lu
    real :: x(n), r(n)
    integer :: i, j, k, step
    x = 0
    do step = 1, 3
      call amux(n, x, r, b, ja, ia)
      r = rhs - r
      do i = 2, n
        do k = ia(i), diagonal(i) - 1
          r(i) = r(i) - 0.15*b(k)*r(ja(k)) ! hot
        end do
      end do
      do j = 1, n
        i = n + 1 - j
        do k = diagonal(i) + 1, ia(i + 1) - 1
          r(i) = r(i) - b(k)*r(ja(k)) ! hot
        end do
        r(i) = r(i)/b(diagonal(i))
      end do
      x = x + r
    end do
    call show(x)
  end subroutine

  subroutine lanczos
    real :: v(n, 0:6), w(n), alpha(5), beta(0:5)
    integer :: j
    v = 0
    v(:, 1) = rhs/norm2(rhs)
    beta = 0
    do j = 1, 5
      call amux(n, v(:, j), w, a, ja, ia)
      alpha(j) = dot_product(w, v(:, j))
      w = w - alpha(j)*v(:, j) - beta(j - 1)*v(:, j - 1)
      beta(j) = sqrt(dot_product(w, w))
      v(:, j + 1) = w/beta(j) ! hot
    end do
    call show([alpha, beta])
    call show(v(:, 6))
  end subroutine

  subroutine restarted_gmres
    integer, parameter :: most = 4
    real :: x(n), w(n), v(n, most + 1), h(most + 1, most), g(most + 1), cs(most), sn(most), t
    integer :: i, j, k, restart
    x = 0
    do restart = 1, 2
      call amux(n, x, w, b, ja, ia)
      w = rhs - w
      g = 0
      g(1) = sqrt(dot(w, w))
      v(:, 1) = w/g(1)
      do j = 1, most
        k = j
        call amux(n, v(1, j), w, b, ja, ia)
        do i = 1, j
          h(i, j) = dot_product(w, v(:, i)) ! hot
          w = w - h(i, j)*v(:, i)
        end do
        h(j + 1, j) = sqrt(dot(w, w))
        v(:, j + 1) = w/h(j + 1, j)
        do i = 1, j - 1
          t = cs(i)*h(i, j) + sn(i)*h(i + 1, j)
          h(i + 1, j) = cs(i)*h(i + 1, j) - sn(i)*h(i, j)
          h(i, j) = t
        end do
        t = hypot(h(j, j), h(j + 1, j))
        cs(j) = h(j, j)/t
        sn(j) = h(j + 1, j)/t
        h(j, j) = t
        g(j + 1) = -sn(j)*g(j)
        g(j) = cs(j)*g(j)
        if (abs(g(j + 1)) < 0.05) exit
      end do
      do i = k, 1, -1
        g(i) = (g(i) - sum(h(i, i + 1:k)*g(i + 1:k)))/h(i, i)
        x = x + g(i)*v(:, i) ! hot
      end do
    end do
    call show(x)
  end subroutine
end module

program iterations
  use methods
  call set_up
  call jacobi_preconditioner
  call incomplete_cholesky
  call bicgstab
  call page_rank
  call dense_conjugate_gradients
  call least_squares
  call over_relaxation
  call incomplete_lu
  call lanczos
  call restarted_gmres
end program

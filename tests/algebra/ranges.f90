! Products and solves in real(8), alone and in a loop, whose matrix and vector have magnitudes that pairs of
! single-precision numbers hold, and magnitudes that they do not. Each line of output is scaled to about one.
module problem
  implicit none
  integer, parameter :: n = 12
  integer :: ptr(n + 1), col(3 * n)
  real(8) :: val(3 * n), a(n, n), b(n), x(n), y(n)
contains
  subroutine set(of_matrix, of_vector)
    real(8), intent(in) :: of_matrix, of_vector
    integer :: i, j, k
    a = 0
    val = 1d170  ! stays in the room that is left
    k = 1
    do i = 1, n
      ptr(i) = k
      b(i) = of_vector * (2 + sin(dble(i)))
      do j = max(1, i - 2), i
        a(i, j) = of_matrix * merge(3d0, cos(dble(i * j)), i == j)
        col(k) = j
        val(k) = a(i, j)
        k = k + 1
      end do
    end do
    ptr(n + 1) = k
    x = b
  end subroutine

  subroutine show(v)
    real(8), intent(in) :: v(n)
    print '(*(es25.16e3))', log10(maxval(abs(v))), v / maxval(abs(v))
  end subroutine

  subroutine sparse_product()
    integer :: i, k
    do i = 1, n
      y(i) = 0
      do k = ptr(i), ptr(i + 1) - 1
        y(i) = y(i) + val(k) * b(col(k))
      end do
    end do
  end subroutine

  subroutine solve()
    integer :: i, k
    real(8) :: s
    do i = 1, n
      s = b(i)
      do k = ptr(i), ptr(i + 1) - 2
        s = s - val(k) * y(col(k))
      end do
      y(i) = s / val(ptr(i + 1) - 1)
    end do
  end subroutine

  subroutine dense_product()
    y = matmul(a, b)
  end subroutine

  subroutine sparse_powers()
    integer :: step, i, k
    do step = 1, 2
      do i = 1, n
        y(i) = 0
        do k = ptr(i), ptr(i + 1) - 1
          y(i) = y(i) + val(k) * x(col(k))
        end do
      end do
      x = y / maxval(abs(y))
    end do
  end subroutine

  subroutine dense_powers()
    integer :: step
    do step = 1, 2
      y = matmul(a, x)
      x = y / maxval(abs(y))
    end do
  end subroutine
end module

program ranges
  use problem
  implicit none
  real(8), parameter :: magnitudes(2, 8) = reshape([1d0, 1d0, 1d-200, 1d0, 1d200, 1d0, 1d0, 1d-200, 1d0, 1d200, &
                                                    1d-20, 1d-20, 1d25, 1d25, 1d-42, 1d30], [2, 8])
  integer :: trial
  trial = 0
1 trial = trial + 1
  call set(magnitudes(1, trial), magnitudes(2, trial))
  call sparse_product()
  call show(y)
  call solve()
  call show(y)
  call dense_product()
  call show(y)
  call sparse_powers()
  call show(y)
  x = b
  call dense_powers()
  call show(y)
  if (trial < size(magnitudes, 2)) goto 1
end program

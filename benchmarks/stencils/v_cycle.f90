! V(2,2)-cycles for Poisson's equation, with weighted Jacobi, full weighting and bilinear interpolation.
program v_cycle
  implicit none
  integer, parameter :: n = 129, coarsest = 7, steps = 2
  logical, parameter :: smooths_only = .false.
  real :: u(n, n), f(n, n)
  integer :: i, j, step
  do j = 1, n
    do i = 1, n
      f(i, j) = real(mod(7*i*i + 11*j + 3*i*j, 23))/23 + 0.5
    end do
  end do
  u = 0
  do step = 1, steps
    if (smooths_only) then
      call smooth(u, f, n)
      call smooth(u, f, n)
    else
      call cycle(u, f, n)
    end if
  end do
  write (*, '(6es16.7)') u
contains
  recursive subroutine cycle(u, f, n)
    integer, intent(in) :: n
    real, intent(inout) :: u(n, n)
    real, intent(in) :: f(n, n)
    real :: r(n, n), e((n + 1)/2, (n + 1)/2), g((n + 1)/2, (n + 1)/2)
    integer :: m
    call smooth(u, f, n)
    if (n > coarsest) then
      m = (n + 1)/2
      r(2:n-1, 2:n-1) = f(2:n-1, 2:n-1) - 4*u(2:n-1, 2:n-1) &
        + u(1:n-2, 2:n-1) + u(3:n, 2:n-1) + u(2:n-1, 1:n-2) + u(2:n-1, 3:n)
      g(2:m-1, 2:m-1) = r(3:n-2:2, 3:n-2:2) &
        + 0.5*(r(2:n-3:2, 3:n-2:2) + r(4:n-1:2, 3:n-2:2) + r(3:n-2:2, 2:n-3:2) + r(3:n-2:2, 4:n-1:2)) &
        + 0.25*(r(2:n-3:2, 2:n-3:2) + r(4:n-1:2, 2:n-3:2) + r(2:n-3:2, 4:n-1:2) + r(4:n-1:2, 4:n-1:2))
      e = 0
      call cycle(e, g, m)
      u(1::2, 1::2) = u(1::2, 1::2) + e
      u(2::2, 1::2) = u(2::2, 1::2) + 0.5*(e(:m-1, :) + e(2:, :))
      u(1::2, 2::2) = u(1::2, 2::2) + 0.5*(e(:, :m-1) + e(:, 2:))
      u(2::2, 2::2) = u(2::2, 2::2) + 0.25*(e(:m-1, :m-1) + e(2:, :m-1) + e(:m-1, 2:) + e(2:, 2:))
    end if
    call smooth(u, f, n)
  end subroutine
  subroutine smooth(u, f, n)
    integer, intent(in) :: n
    real, intent(inout) :: u(n, n)
    real, intent(in) :: f(n, n)
    integer :: sweep
    do sweep = 1, 2
      u(2:n-1, 2:n-1) = 0.2*(u(2:n-1, 2:n-1) + f(2:n-1, 2:n-1) &
        + u(1:n-2, 2:n-1) + u(3:n, 2:n-1) + u(2:n-1, 1:n-2) + u(2:n-1, 3:n))
    end do
  end subroutine
end program

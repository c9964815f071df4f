! Implicit vertical advection of a staggered wind, after the COSMO weather model:
! a tridiagonal system in every column, solved by the Thomas algorithm.
! launches: 1
program vertical_advection
  implicit none
  integer, parameter :: ie = 7, je = 5, ke = 16, steps = 3
  real, parameter :: dt = 2.0, beta = 0.1, implicit_part = 0.5 * (1 + beta), explicit_part = 0.5 * (1 - beta)
  real :: u(ie, je, ke), wcon(ie + 1, je, ke + 1), tendency(ie, je, ke), c(ie, je, ke), d(ie, je, ke)
  real :: above, below, lower, upper, pivot
  integer :: i, j, k, step

  do concurrent (i = 1:ie, j = 1:je, k = 1:ke)
    u(i, j, k) = 5 + 3 * sin(0.8 * i + 1.9 * j + 0.23 * k * k)
    tendency(i, j, k) = 0.1 * cos(1.1 * i * j + k)
  end do
  do concurrent (i = 1:ie + 1, j = 1:je, k = 1:ke + 1)
    wcon(i, j, k) = 0.3 * sin(0.7 * i * k + 1.3 * j)
  end do
  c = 0
  d = 0

  do step = 1, steps
    ! The model top
    do j = 1, je
      do i = 1, ie
        below = 0.25 * (wcon(i+1, j, 2) + wcon(i, j, 2))
        upper = below * implicit_part
        pivot = 1 / (1 / dt - upper)
        c(i, j, 1) = upper * pivot ! hot
        d(i, j, 1) = (u(i, j, 1) / dt + tendency(i, j, 1) & ! hot
                      - below * explicit_part * (u(i, j, 2) - u(i, j, 1))) * pivot
      end do
    end do
    ! Elimination, downwards
    do k = 2, ke - 1
      do j = 1, je
        do i = 1, ie
          above = -0.25 * (wcon(i+1, j, k) + wcon(i, j, k))
          below = 0.25 * (wcon(i+1, j, k+1) + wcon(i, j, k+1))
          lower = above * implicit_part
          upper = below * implicit_part
          pivot = 1 / (1 / dt - lower - upper - c(i, j, k-1) * lower) ! hot
          c(i, j, k) = upper * pivot ! hot
          d(i, j, k) = (u(i, j, k) / dt + tendency(i, j, k) - d(i, j, k-1) * lower & ! hot
                        - explicit_part * (above * (u(i, j, k-1) - u(i, j, k)) &
                                           + below * (u(i, j, k+1) - u(i, j, k)))) * pivot
        end do
      end do
    end do
    ! The surface, then substitution upwards
    do j = 1, je
      do i = 1, ie
        above = -0.25 * (wcon(i+1, j, ke) + wcon(i, j, ke))
        lower = above * implicit_part
        u(i, j, ke) = (u(i, j, ke) / dt + tendency(i, j, ke) - d(i, j, ke-1) * lower & ! hot
                       - above * explicit_part * (u(i, j, ke-1) - u(i, j, ke))) &
                      / (1 / dt - lower - c(i, j, ke-1) * lower)
      end do
    end do
    do k = ke - 1, 1, -1
      u(:, :, k) = d(:, :, k) - c(:, :, k) * u(:, :, k+1) ! hot
    end do
  end do

  print '(7es15.6)', u
end program vertical_advection

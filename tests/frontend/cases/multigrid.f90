! Grids of different spacing. The lists of levels are short, since each entry costs a copy of the code.

module hierarchy
  use tools
  implicit none
  type level
    real, allocatable :: u(:, :), f(:, :)
  end type
contains
  subroutine make(grid, n, m)
    type(level) :: grid
    integer :: n, m
    allocate (grid%u(0:n + 1, 0:m + 1), grid%f(n, m))
    call fill(grid%u, size(grid%u))
    call fill(grid%f, size(grid%f))
  end subroutine
  subroutine smooth(u, f, n, m)
    integer :: n, m
    real :: u(0:n + 1, 0:m + 1), f(n, m)
    u(1:n, 1:m) = 0.3 * (u(:n - 1, 1:m) + u(1:n, 2:) + f)
  end subroutine
end module

! The coarsest level is `g(n)` in one statement and `g(3)` in others. Its pointer is aimed anew for each.
subroutine try_cells_in_records
  use hierarchy
  type(level), target :: g(4)
  real, pointer :: fine(:, :)
  n = late(3)
  do l = 1, n
    call make(g(l), 24 / 2**l, 16 / 2**l)
  end do
  do it = 1, 2
    do l = 1, n - 1
      fine => g(l)%u
      fine(0, :) = -fine(1, :)
      do j = 1, size(g(l + 1)%f, 2)
        do i = 1, size(g(l + 1)%f, 1)
          g(l + 1)%f(i, j) = 0.25 * sum(fine(2*i - 1:2*i, 2*j - 1:2*j))  ! hot
        end do
      end do
    end do
    call smooth(g(n)%u, g(n)%f, size(g(n)%f, 1), size(g(n)%f, 2))
    do l = n - 1, 1, -1
      do j = 1, size(g(l)%f, 2)
        do i = 1, size(g(l)%f, 1)
          g(l)%u(i, j) = g(l)%u(i, j) + g(l + 1)%u((i + 1)/2, (j + 1)/2)  ! hot
        end do
      end do
    end do
  end do
  print *, l, (g(l)%u, g(l)%f, l = 1, n)
end subroutine

! A store to `g(2)` is not dead if `g(n)` is read before the next one, and output sees both names.
subroutine try_two_names_for_a_level
  use hierarchy
  type(level) :: g(2)
  real :: kept(4, 3)
  n = late(2)
  call make(g(1), 8, 6)
  call make(g(2), 4, 3)
  do it = 1, 2
    g(2)%f(:, :) = g(1)%f(::2, ::2) + g(1)%f(2::2, 2::2)  ! hot
    kept = it * g(n)%f
    print *, g(n)%f(2, 2), g(n)%f
    g(2)%f(:, :) = 0.5
    if (it == 2) call fill(g(n)%f, 5)
    g(1)%f(2::2, ::2) = kept + g(2)%f
  end do
  print *, g(1)%f, g(2)%f
end subroutine

! In one nest the two names would hide a recurrence, so the launcher leaves this run to the host.
subroutine try_two_names_in_one_nest
  use hierarchy
  type(level) :: g(2)
  n = late(2)
  call make(g(1), 8, 6)
  call make(g(2), 4, 3)
  do it = 1, 2
    do j = 1, 3
      do i = 2, 4
        g(2)%f(i, j) = 0.5 * g(n)%f(i - 1, j) + g(1)%f(2*i, 2*j)  ! stays: overlap
      end do
    end do
  end do
  print *, g(2)%f
end subroutine

module pooled
  use hierarchy
contains
  subroutine restrict(u, f, n, m)
    integer :: n, m, i, j, k
    real :: u(0:2*n + 2, 0:2*m + 2), f(n, m)
    do j = 1, m
      k = 0
      do i = 2, 2*n, 2
        k = k + 1
        f(k, j) = 0.5 * u(i, 2*j) + 0.25 * (u(i - 1, 2*j) + u(i, 2*j + 1))
      end do
    end do
  end subroutine
  subroutine prolong(e, u, n, m)
    integer :: n, m, i
    real :: e(0:n + 1, 0:m + 1), u(0:2*n + 2, 0:2*m + 2)
    do i = 1, 2*n + 1
      if (mod(i, 2) == 0) then
        u(i, ::2) = u(i, ::2) + e(i/2, :)
      else
        u(i, ::2) = u(i, ::2) + 0.5 * (e(i/2, :) + e(i/2 + 1, :))
      end if
    end do
  end subroutine
end module

subroutine try_vertices_in_a_pool
  use pooled
  real :: pool(600)
  integer :: u(3), f(3), n(3), m(3), top
  call fill(pool, 600)
  top = late(3)
  next = 1
  do l = 1, top
    n(l) = 3 * 2**(l - 1) - 1
    m(l) = 2**l - 1
    u(l) = next
    f(l) = u(l) + (n(l) + 2) * (m(l) + 2)
    next = f(l) + n(l) * m(l)
  end do
  do it = 1, 2
    do l = top, 2, -1
      call smooth(pool(u(l)), pool(f(l)), n(l), m(l))  ! hot
      call restrict(pool(u(l)), pool(f(l - 1)), n(l - 1), m(l - 1))  ! hot
    end do
    do l = 2, top
      call smooth(pool(u(l - 1)), pool(f(l - 1)), n(l - 1), m(l - 1))  ! hot
      call prolong(pool(u(l - 1)), pool(u(l)), n(l - 1), m(l - 1))  ! hot
    end do
  end do
  print *, pool(:next)
end subroutine

! Each level sees the work array in its own shape, and the restriction spells that otherwise.
module one_work_array
  use pooled
contains
  subroutine defect(u, work, n, m)
    integer :: n, m
    real :: u(0:n + 1, 0:m + 1), work(0:n + 1, 0:m + 1)
    work(1:n, 1:m) = u(:n - 1, 1:m) - u(1:n, 2:)
  end subroutine
end module

subroutine try_shared_work_array
  use one_work_array
  type(level) :: g(3)
  real :: work(13, 9)
  integer :: n(3), m(3)
  do l = 1, 3
    n(l) = late(24) / 2**l - 1
    m(l) = late(16) / 2**l - 1
    call make(g(l), n(l), m(l))
  end do
  do it = 1, 2
    do l = 1, 2
      call defect(g(l)%u, work, n(l), m(l))  ! hot
      call restrict(work, g(l + 1)%f, n(l + 1), m(l + 1))  ! hot
      call smooth(g(l + 1)%u, g(l + 1)%f, n(l + 1), m(l + 1))
    end do
  end do
  print *, g(2)%u, g(3)%u
end subroutine

! The coarser level reads what the finer one has left in the work array.
subroutine try_work_array_that_hands_values_on
  use one_work_array
  type(level) :: g(2)
  real :: work(117)
  call fill(work, 117)
  call make(g(1), 11, 7)
  call make(g(2), 5, 3)
  do it = 1, 2
    call defect(g(1)%u, work, 11, 7)
    call smooth(work, g(2)%f, 5, 3)  ! stays: alias
    call prolong(work, g(1)%u, 5, 3)
  end do
  print *, g(1)%u
end subroutine

! Each call has locals of its own, and all share the count of visits.
module recursion
  integer :: visits = 0
contains
  recursive subroutine w_cycle(u, n, weight)
    real :: u(0:n)
    real, allocatable :: e(:)
    own = 0.5 * weight
    visits = visits + 1
    if (n > 3) then
      allocate (e(0:n/2))
      e = u(::2) - own  ! hot
      call w_cycle(e, n/2, own)
      call w_cycle(e, n/2, own)
      u(1::2) = own * u(1::2) + 0.5 * (e(1:) + e(:n/2 - 1))  ! hot
    end if
  end subroutine
end module

subroutine try_recursion
  use recursion
  use tools
  real :: u(0:24)
  call fill(u, 25)
  n = late(24)
  do it = 1, 2
    call w_cycle(u, n, 1.0 / it)
  end do
  print *, u, visits
end subroutine

module endless
contains
  recursive subroutine descend(u, n)
    real :: u(0:n), e(0:n/2)
    e = 0.5 * u(::2)
    if (maxval(abs(e)) > 0.2) call descend(e, n/2)
    u(::2) = e
  end subroutine
end module

subroutine try_recursion_that_data_ends
  use endless
  use tools
  real :: u(0:16)
  call fill(u, 17)
  do it = 1, 2
    call descend(u, 16)  ! stays: call
  end do
  print *, u
end subroutine

! The last subscript counts levels, and a restriction adds each child to its parent.
subroutine try_levels_as_planes
  use tools
  real :: u(8, 4, 12, 3)
  call fill(u, size(u))
  do it = 1, 2
    do l = 1, 2
      do k = 1, 24 / 2**l
        do i = 1, 16 / 2**l
          u((i + 1)/2, :, (k + 1)/2, l + 1) = u((i + 1)/2, :, (k + 1)/2, l + 1) + 0.1 * u(i, :, k, l)  ! hot
        end do
      end do
    end do
  end do
  print *, u
end subroutine

! A step and a divisor that have no common factor, and a number of iterations that leaves a remainder.
subroutine try_uneven_steps
  use tools
  real :: fine(30), coarse(0:10)
  call fill(fine, 30)
  call fill(coarse, 11)
  n = late(26)
  do it = 1, 2
    do i = 2, n, 2
      coarse((i + 1)/3) = 0.5 * (coarse((i + 1)/3) + fine(i - 1))  ! hot
    end do
  end do
  print *, coarse, i
end subroutine

! Fortran rounds a quotient towards zero, so -1 and 1 have the same parent.
subroutine try_negative_dividend
  use tools
  real :: fine(-9:9), coarse(-5:5)
  call fill(fine, 19)
  call fill(coarse, 11)
  do it = 1, 2
    do i = -9, 9
      fine(i) = 0.5 * (fine(i) + coarse(i/2))  ! stays: subscript
    end do
  end do
  print *, fine
end subroutine

! The coarsest grid has one unknown, which is solved under a name that only a run can place.
subroutine try_coarsest_point
  use tools
  type level
    real, allocatable :: u(:)
  end type
  type(level) :: g(3)
  n = late(3)
  do l = 1, n
    allocate (g(l)%u(0:2**(4 - l)))
    call fill(g(l)%u, size(g(l)%u))
  end do
  do it = 1, 2
    do l = 2, n
      g(l)%u = g(l)%u + g(l - 1)%u(::2)  ! hot
    end do
    g(n)%u(1) = 0.5 * g(n)%u(1)  ! hot
  end do
  print *, g(3)%u
end subroutine

! A level's short list is summed into under one name, and read under another.
subroutine try_norms_of_levels
  use tools
  type level
    real, allocatable :: u(:)
    real :: norms(2) = 0
  end type
  type(level) :: g(3)
  n = late(3)
  do l = 1, n
    allocate (g(l)%u(2**(6 - l)))
    call fill(g(l)%u, size(g(l)%u))
  end do
  do it = 1, 2
    do l = 2, n
      do i = 1, size(g(l)%u)
        g(l)%u(i) = g(l - 1)%u(2*i)
        g(l)%norms(1) = g(l)%norms(1) + g(l)%u(i)**2  ! stays: alias
      end do
    end do
    g(1)%u = g(1)%u / (1 + g(n)%norms(1))
  end do
  print *, g(1)%u
end subroutine

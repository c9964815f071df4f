! Programs whose meaning is easy to mistake. Most may stay on the host, but none may change its results.
subroutine try_function_with_a_side_effect
  use tools
  real :: u(nx, ny), v(nx, ny)
  call fill(u, size(u))
  calls = 0
  do it = 1, 2
    v = u
    do j = 2, ny
      do i = 2, nx
        u(i, j) = 0.5 * v(i-1, j) + 0.01 * counted()  ! stays: recurrence
      end do
    end do
  end do
  print *, u, calls
contains
  real function counted()
    calls = calls + 1
    counted = calls
  end function
end subroutine

subroutine try_element_passed_as_a_scalar_is_read_late
  use tools
  real :: u(nx, ny)
  call fill(u, size(u))
  do it = 1, 2
    u(2:, :) = 0.5 * (u(:nx-1, :) + u(2:, :))  ! hot
    call scaled(u, (u(3, 3)))
    call by_value(u, u(4, 4))
    u = u / (2 + u(5, 5))
    do j = 1, ny
      do i = 1, nx
        u(i, j) = u(i, j) - 0.5 * u(2, 2)
      end do
    end do
  end do
  print *, u
contains
  subroutine scaled(a, c)
    real :: a(:,:)
    a(:, :3) = a(:, :3) + c
    a(:, 4:) = a(:, 4:) + c
  end subroutine
  subroutine by_value(a, c)
    real :: a(:,:)
    real, value :: c
    a(:, :4) = a(:, :4) - c
    c = c * 2
    a(:, 5:) = a(:, 5:) - c
  end subroutine
end subroutine

subroutine try_loop_limit_changed_inside_the_loop
  use tools
  real :: u(nx, ny)
  call fill(u, size(u))
  n = 4; m = nx
  do it = 1, n
    n = n - 1
    do i = m, 2, -1
      u(i, :) = 0.5 * (u(i-1, :) + u(i, :))  ! hot
    end do
    m = m - 1
  end do
  print *, u, n, m, it, i
end subroutine

subroutine try_size_changed_after_the_bounds_were_fixed
  use tools
  real :: u(nx, ny)
  call fill(u, size(u))
  m = nx
  call work(u, m)
  print *, u, m
contains
  subroutine work(a, n)
    real :: a(n, ny), w(n, ny)
    n = n - 2
    do it = 1, 2
      w = a
      a(2:n, :) = 0.5 * w(:n-1, :) + 0.01 * size(w, 1)  ! hot
    end do
  end subroutine
end subroutine

subroutine try_namelist_and_implied_do_in_call_outs
  use tools
  real :: u(nx, ny), peak
  character(200) :: text(6)
  namelist /state/ peak, it
  call fill(u, size(u))
  do it = 1, 3
    u(2:, :) = 0.5 * (u(:nx-1, :) + u(2:, :))  ! hot
    peak = maxval(u)
    write (text, nml=state)
    peak = 0
    read (text, nml=state)
    print *, (u(k, 2), k = 1, it + 1), peak
    u(k, 3) = peak
  end do
  print *, u, k
end subroutine

subroutine try_procedure_passed_as_an_argument
  use tools
  external halve_it
  real :: u(nx, ny)
  call fill(u, size(u))
  call drive(halve_it)
  call drive(negate)
  print *, u
contains
  subroutine drive(action)
    external action
    do it = 1, 2
      u(2:, :) = 0.5 * (u(:nx-1, :) + u(2:, :))  ! hot
      call action(u(2, 2))
    end do
  end subroutine
  subroutine negate(x)
    x = -x
    u(5, 5) = 3
  end subroutine
end subroutine
subroutine halve_it(x)
  x = x / 2
end subroutine

subroutine try_procedure_pointer_changes_a_local
  use tools
  real :: u(nx, ny)
  procedure(), pointer :: hook
  call fill(u, size(u))
  hook => kick
  c = 0.5
  do it = 1, 3
    u(2:, :) = c * (u(:nx-1, :) + u(2:, :))  ! hot
    call hook()
  end do
  print *, u, c
contains
  subroutine kick()
    u(4, 4) = u(5, 5) + 1
    c = c * 0.8
  end subroutine
end subroutine

subroutine try_scalar_pointer_into_a_field
  use tools
  real, target :: u(nx, ny)
  real, pointer :: probe, row(:)
  call fill(u, size(u))
  probe => u(4, 4); row => u(:, 2)
  do it = 1, 3
    u(2:, :) = 0.5 * (u(:nx-1, :) + u(2:, :)) + 0.1 * probe  ! stays: alias
  end do
  do it = 1, 3
    u(2:, :) = 0.5 * (u(:nx-1, :) + u(2:, :))  ! hot
    print *, row(5)
    probe = 0.25
  end do
  print *, u
end subroutine

subroutine try_pointer_with_new_bounds
  use tools
  real, target :: pool(nx * ny), u(nx, ny)
  real, pointer :: p(:,:), q(:,:)
  call fill(pool, size(pool)); call fill(u, size(u))
  p(0:nx-1, 2:ny+1) => pool
  q(-2:, 0:) => u
  do it = 1, 2
    p(1:, :) = 0.5 * (p(:nx-2, :) + q(-1:, :))  ! hot
    q(0, 1) = p(1, 2)
  end do
  print *, pool, u
end subroutine

subroutine try_reallocation_on_assignment
  use tools
  real, allocatable :: u(:,:), v(:,:)
  allocate(u(0:nx, ny))
  call fill(u, size(u))
  do it = 1, 3
    v = 0.5 * (u(lbound(u, 1)+1:, :) + u(:ubound(u, 1)-1, :))  ! stays: out-of-bounds
    u = v
  end do
  print *, lbound(u), ubound(u), u
end subroutine

subroutine try_recursion
  use tools
  real :: u(nx, ny)
  call fill(u, size(u))
  call level(u, 2)
  print *, u
end subroutine
recursive subroutine level(u, depth)
  use tools
  integer :: depth
  real :: u(nx, ny), w(nx, ny)
  do it = 1, 2
    w = u
    u(2:, :) = 0.5 * (w(:nx-1, :) + w(2:, :))  ! stays: device-busy
    if (depth > 0) call level(w, depth - 1)
    u(:, 2:) = 0.5 * (u(:, 2:) + w(:, :ny-1))
  end do
end subroutine

subroutine try_overloaded_operator_and_generic
  use tools
  interface operator(.up.)
    function shifted_up(a) result(b)
      real, intent(in) :: a(:,:)
      real :: b(size(a, 1), size(a, 2))
    end function
  end interface
  interface abs
    elemental real function not_abs(x)
      real, intent(in) :: x
    end function
  end interface
  real :: u(nx, ny)
  call fill(u, size(u))
  do it = 1, 2
    u = 0.5 * (u + .up. u)
    u(2:, :) = 0.5 * abs(u(:nx-1, :))  ! hot
  end do
  print *, u
end subroutine
function shifted_up(a) result(b)
  real, intent(in) :: a(:,:)
  real :: b(size(a, 1), size(a, 2))
  b = cshift(a, 1, 2)
end function
elemental real function not_abs(x)
  real, intent(in) :: x
  not_abs = x + 0.25
end function

subroutine try_integers_past_24_bits_and_narrow_kinds
  use tools
  integer :: m(nx, ny)
  integer(2) :: s(nx, ny)
  integer(8) :: total
  real :: r(nx, ny)
  call fill(r, size(r))
  m = int(r * 1000) + 100000001; s = int(r * 100, 2); total = 0
  do it = 1, 3
    m(2:, :) = (m(:nx-1, :) + m(2:, :)) / 2 + 1  ! hot
    s(:, 2:) = s(:, :ny-1) + 2.7 * r(:, 2:)
    do j = 1, ny
      do i = 1, nx
        total = total + m(i, j)
      end do
    end do
  end do
  print *, m, s, total
end subroutine

subroutine try_integer_sum_of_reals_truncates_each_time
  use tools
  real :: u(nx, ny)
  call fill(u, size(u))
  do it = 1, 2
    u(2:, :) = 0.5 * (u(:nx-1, :) + u(2:, :))  ! hot
    n = 0
    do j = 1, ny
      do i = 1, nx
        n = n + 3 * u(i, j)
      end do
    end do
    u(1, 1) = 0.01 * n
  end do
  print *, u, n
end subroutine

subroutine try_running_sum_is_used_inside_the_nest
  use tools
  real :: u(nx, ny), v(nx, ny)
  call fill(u, size(u))
  do it = 1, 2
    v = u; s = 0; top = 0
    do j = 2, ny
      do i = 1, nx
        s = s + v(i, j-1)
        top = max(top, v(i, j))
        u(i, j) = 0.05 * s + top  ! stays: recurrence
      end do
    end do
  end do
  print *, u
end subroutine

subroutine try_additions_to_neighbours_that_are_also_read
  use tools
  real :: u(nx, ny)
  call fill(u, size(u))
  do it = 1, 2
    do j = 1, ny - 1
      do i = 1, nx - 1
        f = 0.2 * (u(i+1, j) - u(i, j))
        u(i, j) = u(i, j) + f  ! hot
        u(i+1, j) = u(i+1, j) - f
      end do
    end do
    do j = 1, ny - 1
      do i = 1, nx - 1
        u(i, j+1) = u(i, j+1) + 0.1  ! hot
        u(i, j) = 0.5 * u(i, j)
        u(i+1, j) = u(i+1, j) + 0.2
      end do
    end do
  end do
  print *, u
end subroutine

subroutine try_scalar_kept_from_the_last_point_that_set_it
  use tools
  real :: u(nx, ny), v(nx, ny)
  call fill(u, size(u))
  do it = 1, 2
    v = u
    a = -9; b = -9; c = -9
    do j = 2, ny
      do i = 2, nx
        u(i, j) = 0.5 * (v(i-1, j) + v(i, j-1))  ! stays: recurrence
        a = u(i, j)
      end do
      do i = j, 4
        b = v(i, j)
      end do
    end do
    do j = ny, 1, -1
      do i = 1, nx, 3
        c = v(i, j)  ! hot
      end do
    end do
    print *, a, b, c, i, j
  end do
  print *, u
end subroutine

subroutine try_host_leaves_a_scalar_alone_in_some_steps
  use tools
  real :: u(nx, ny)
  character(4) :: text = '0.25'
  call fill(u, size(u))
  do it = 1, 4
    c = 0.1 * it
    do k = 1, mod(it, 2)
      read (text, *) c
    end do
    u(2:, :) = c * (u(:nx-1, :) + u(2:, :))  ! hot
  end do
  print *, u
end subroutine

subroutine try_jump_into_the_middle_of_a_go_to_loop
  use tools
  real :: u(nx, ny)
  call fill(u, size(u))
  it = 0
  go to 12
11 u(2:, :) = 0.5 * (u(:nx-1, :) + u(2:, :))
12 u(:, 2:) = 0.5 * (u(:, :ny-1) + u(:, 2:))  ! hot
  it = it + 1
  if (it - 3) 11, 11, 13
13 continue
14 it = it + 1
  do 15 j = 1, ny
    if (u(3, j) > 0.2 .and. it < 7) go to 14
    u(2:, j) = 0.5 * u(:nx-1, j) + 0.1  ! hot
15 continue
  if (it < 9) go to 14
  print *, u, it, j
end subroutine

subroutine try_nested_go_to_loops
  use tools
  real :: u(nx, ny)
  call fill(u, size(u))
  it = 0
21 it = it + 1
  k = 0
22 do 23 j = 1, ny
    do 23 i = nx, 2, -1
23 u(i, j) = 0.5 * (u(i-1, j) + u(i, j))  ! hot
  k = k + 1
  if (k < it) go to 22
  write (*, 24) it, u(5, 5)
24 format (i3, es14.6)
  if (it < 3) then
    u(1, :) = -u(1, :)
    go to 21
  end if
  print *, u, it, k
end subroutine

subroutine try_time_that_runs_backwards_and_time_that_is_reset
  use tools
  real :: u(nx, ny)
  double precision :: t, dt
  call fill(u, size(u))
  t = 1; dt = -0.125d0
  do while (t > 0.5d0)
    u(2:, :) = 0.5 * (u(:nx-1, :) + u(2:, :))
    t = t + dt
  end do
  do it = 1, 2
    t = 0
    do while (t < 0.25d0)  ! warned: close-call
      u(:, 2:) = 0.5 * (u(:, :ny-1) + u(:, 2:))  ! hot
      t = t - dt
    end do
  end do
  print *, u, t
end subroutine

subroutine try_values_that_are_not_numbers_under_a_mask
  use tools
  use, intrinsic :: ieee_arithmetic
  real :: u(nx, ny), v(nx, ny)
  logical :: sea(nx, ny)
  call fill(u, size(u))
  sea = u > -0.5
  where (.not. sea) u = ieee_value(u, ieee_quiet_nan)
  do it = 1, 2
    v = u
    do j = 2, ny
      do i = 2, nx
        if (sea(i, j) .and. sea(i-1, j)) u(i, j) = 0.5 * (v(i-1, j) + v(i, j))  ! hot
        if (.not. (v(i, j-1) < 0.5) .and. sea(i, j)) u(i, j) = u(i, j) + 1
        if (v(i, j) /= v(i, j)) n = 7
      end do
    end do
    s = sum(u, sea)
  end do
  print *, merge(u, 9.0, sea), s, n
end subroutine

subroutine try_entry_and_data
  use tools
  real :: u(nx, ny)
  call fill(u, size(u))
  do it = 1, 3
    call first_door(u)
    if (it == 2) call second_door(u)
  end do
  print *, u
end subroutine
subroutine first_door(u)
  use tools
  real :: u(nx, ny)
  data weight /0.5/
  u(2:, :) = weight * (u(:nx-1, :) + u(2:, :))  ! hot
  entry second_door(u)
  weight = weight * 0.9
end subroutine

subroutine try_undeclared_variable_shared_with_an_internal_procedure
  use tools
  real :: u(nx, ny)
  call fill(u, size(u))
  do it = 1, 3
    u(2:, :) = 0.5 * (u(:nx-1, :) + u(2:, :))  ! hot
    energy = sum(u * u)
    call tell
  end do
  call tell
contains
  subroutine tell
    print *, it, energy
  end subroutine
end subroutine

subroutine try_undeclared_locals_of_a_callee_in_call_outs
  use tools
  real :: u(nx, ny)
  call fill(u, size(u))
  do it = 1, 3
    call noisy_step(u)
  end do
  print *, u
end subroutine
subroutine noisy_step(u)
  use tools
  real :: u(nx, ny)
  character(12) :: text
  write (text, '(f9.5)') u(3, 3)
  read (text, *) first
  u(2:, :) = 0.5 * (u(:nx-1, :) + u(2:, :))  ! hot
  second = u(4, 4)
  print *, first, second
  u(5, 5) = first + second
end subroutine

module callbacks
  procedure(), pointer :: stored
contains
  subroutine register(action)
    external action
    stored => action
  end subroutine
  subroutine notify
    call stored()
  end subroutine
end module

subroutine try_internal_procedure_registered_earlier
  use tools
  use callbacks
  real :: u(nx, ny)
  call fill(u, size(u))
  call register(report)
  do it = 1, 3
    u(2:, :) = 0.5 * (u(:nx-1, :) + u(2:, :))  ! hot
    peak = maxval(u(2:, :))
    call notify
  end do
contains
  subroutine report()
    print *, it, peak, u(3, 3)
  end subroutine
end subroutine

subroutine try_small_work_array_and_result_of_a_callee_across_call_outs
  use tools
  real :: u(nx, ny)
  call fill(u, size(u))
  do it = 1, 3
    call measured_step(u, gain)
    u(1, :) = gain
  end do
  print *, u
end subroutine
subroutine measured_step(u, gain)
  use tools
  real :: u(nx, ny), history(3)
  real, intent(out) :: gain
  character(40) :: label
  history = 0
  write (label, '(f8.4)') u(2, 2)
  do k = 1, 3
    u(2:, :) = 0.5 * (u(:nx-1, :) + u(2:, :))  ! hot
    history(k) = u(4, 4)
    print *, trim(label), k, history
  end do
  gain = sum(history) / 4
end subroutine

module counters
  integer :: ticks = 0
  real :: level = 0
  type gauge
    real :: value = 0
  contains
    final :: dropped
  end type
  type, abstract :: scheme
  contains
    procedure(apply), deferred :: apply
  end type
  type, extends(scheme) :: damp
  contains
    procedure :: apply => damp_it
  end type
  type, extends(damp) :: flip
  contains
    procedure :: apply => flip_it
  end type
  abstract interface
    subroutine apply(self, u)
      import
      class(scheme) :: self
      real :: u(:,:)
    end subroutine
  end interface
contains
  subroutine dropped(g)
    type(gauge) :: g
    level = level + g%value
  end subroutine
  subroutine damp_it(self, u)
    class(damp) :: self
    real :: u(:,:)
    u = 0.9 * u
  end subroutine
  subroutine flip_it(self, u)
    class(flip) :: self
    real :: u(:,:)
    u = -u
  end subroutine
  subroutine with_gauge(u)
    real :: u(:,:)
    type(gauge) :: g
    g%value = g%value + u(2, 2)
    u(2:, :) = 0.5 * (u(:size(u, 1)-1, :) + u(2:, :))
  end subroutine
end module

subroutine try_overridden_binding_and_finaliser
  use tools
  use counters
  real :: u(nx, ny)
  class(damp), allocatable :: method
  call fill(u, size(u))
  allocate(flip :: method)
  do it = 1, 3
    u(:, 2:) = 0.5 * (u(:, :ny-1) + u(:, 2:))  ! hot
    call method%apply(u)
    call with_gauge(u)
  end do
  print *, u, level
end subroutine

subroutine try_default_values_of_a_local_record_and_of_intent_out
  use tools
  type tally
    real :: total = 0.25
  end type
  real :: u(nx, ny)
  type(tally) :: kept
  call fill(u, size(u))
  do it = 1, 3
    call restart(kept)
    u(2:, :) = kept%total * (u(:nx-1, :) + u(2:, :))  ! hot
  end do
  print *, u, kept
contains
  subroutine restart(t)
    type(tally), intent(out) :: t
    type(tally) :: own
    own%total = own%total + 0.05
    t%total = t%total + own%total
  end subroutine
end subroutine

subroutine try_kinds_that_meet_in_one_formula
  use tools
  real :: u(nx, ny)
  double precision :: big, origin
  integer(8) :: cells
  call fill(u, size(u))
  origin = 1d9 + late(1); big = origin + 0.5d0; cells = 3000000000_8 + late(0)
  do it = 1, 2
    u(2:, :) = (big - origin) * (u(:nx-1, :) + u(2:, :)) + 1e9 / cells  ! hot
  end do
  print *, u
end subroutine

subroutine try_variables_named_like_intrinsics
  use tools
  real, allocatable :: u(:,:)
  integer :: lbound, ubound, max
  allocate(u(nx, ny))
  call fill(u, nx * ny)
  lbound = late(2); ubound = late(8); max = late(3)
  do it = 1, max
    u(lbound:ubound, :) = 0.5 * u(lbound-1:ubound-1, :)  ! hot
  end do
  print *, u
end subroutine

subroutine try_numbers_at_the_ends_of_the_range
  use tools
  real :: r(nx, ny)
  double precision :: u(nx, ny), guard, charge, change
  integer(8) :: count
  call fill(r, size(r))
  u = r; u(3:6, :) = 0; guard = tiny(guard) * late(1); charge = 1d-45 * late(1); count = late(huge(1) - 9)
  do it = 1, 2
    u(2:, :) = u(:nx-1, :) / (abs(u(:nx-1, :)) + 1d-60) + u(2:, :) / max(abs(u(2:, :)), guard)  ! hot
  end do
  do it = 1, 2
    u(2:, :) = u(:nx-1, :) * 1d20 * charge * 1d25  ! stays: underflow
  end do
  do it = 1, 2
    u(:, 2:) = 0.5 * u(:, :ny-1)  ! stays: overflow
    count = count + 8
  end do
  do it = 1, 2
    change = maxval(abs(u(2:, :) - u(:nx-1, :)))
    if (change < 1d-10) exit
    u(2:, :) = 0.5 * u(:nx-1, :)
  end do
  print *, u, count
end subroutine

subroutine try_undeclared_variable_in_a_statement_function
  use tools
  real :: u(nx, ny)
  f(x) = x * c
  call fill(u, size(u))
  c = 0.5
  do it = 1, 3
    do j = 1, ny
      do i = nx, 2, -1
        u(i, j) = f(u(i-1, j)) + 0.3 * u(i, j)  ! hot
      end do
    end do
    c = c + 0.1
    print *, f(2.0)
  end do
  print *, u
end subroutine

module layered
  use tools
  type base
    real :: u(nx, ny)
  contains
    procedure :: summary
    generic :: write(formatted) => summary
  end type
  type, extends(base) :: special
    real :: rate = 0.5
  end type
  real :: extra(nx, ny)
contains
  subroutine summary(self, unit, kind, widths, status, message)
    class(base), intent(in) :: self
    integer, intent(in) :: unit, widths(:)
    character(*), intent(in) :: kind
    integer, intent(out) :: status
    character(*), intent(inout) :: message
    write (unit, *, iostat=status) extra(3, 3)
  end subroutine
  subroutine poke(anything)
    class(*) :: anything
    select type (anything)
    class is (base)
      anything%u(4, 4) = anything%u(5, 5) + 1
    end select
  end subroutine
end module

subroutine try_records_reached_by_other_names
  use layered
  type(special) :: x
  call fill(x%u, nx * ny)
  do it = 1, 3
    x%u(2:, :) = x%rate * (x%u(:nx-1, :) + x%u(2:, :))  ! hot
    print *, x%base%u(3, 3)
    x%u(:, 2:) = 0.5 * (x%u(:, :ny-1) + x%u(:, 2:))
    call poke(x)
    extra = x%u
    print *, x
  end do
  print *, x%u
end subroutine

subroutine try_constant_for_a_dummy_that_is_never_changed
  use tools
  real :: u(nx, ny)
  call fill(u, size(u))
  call maybe_faster(0.5)
  print *, u
contains
  subroutine maybe_faster(c)
    do it = 1, 3
      if (u(2, 2) > 5) c = 2 * c
      u(2:, :) = c * (u(:nx-1, :) + u(2:, :))  ! hot
    end do
  end subroutine
end subroutine

subroutine try_stop_inside_the_loop
  use tools
  real :: u(nx, ny)
  call fill(u, size(u))
  do it = 1, 5
    u(2:, :) = 0.5 * (u(:nx-1, :) + u(2:, :))  ! hot
    if (it == 3) then
      print *, u
      stop
    end if
  end do
end subroutine

! Calls f2wse_host as spliced code does. The first argument picks the scenario; see test_launcher.py.
program scenarios
  use, intrinsic :: iso_c_binding
  use, intrinsic :: iso_fortran_env
  use f2wse_host
  implicit none
  integer, parameter :: n = 6, m = 3
  character(32) :: scenario, line
  real :: a(n, m), b(n, m), wide(2 * n, m + 1)
  real(real64) :: da(n, m), db(n, m)
  integer :: i, j

  a = reshape([(real(mod(7 * i * i + 3, 23)), i = 1, n * m)], [n, m])
  b = -1
  wide = reshape([(real(mod(5 * i * i + 1, 31)), i = 1, size(wide))], shape(wide))
  da = a + 1d0 / 3
  db = -1d0 / 3

  call get_command_argument(1, scenario)
  select case (scenario)
  case ('plain')
    call smooth(a, b)
  case ('sections')
    call smooth(wide(2 * n:2:-2, 2:), wide(1::2, :m))
  case ('overlap')
    call smooth(wide(1:n, :m), wide(2:n + 1, :m))
    call smooth(wide(1:n, :m), wide(2:n + 1, :m))
  case ('shape')
    call smooth(a, wide(:n, :))
  case ('sizes')
    call smooth(a, b)
    call smooth(a(:5, :2), b(:5, :2))
    call smooth(a(:5, :2), b(:5, :2))
    call smooth(a, b)
  case ('decline')
    call f2wse_open('smooth')
    call f2wse_decline('the first reason')
    call f2wse_put('a', a)
    call f2wse_decline('the second reason')
    print *, f2wse_run()
    call f2wse_close()
  case ('double')
    call smooth_double()
  case ('large')
    da(3, 2) = 1d300
    call smooth_double()
  case ('garbage')
    db(1, 1) = 1d300  ! never touched
    db(3, 2) = 1d300  ! overwritten
    call smooth_double()
  case ('small')
    da(3, 2) = 1d-60
    call smooth_double()
  case ('growth')
    da = 3d38
    call smooth_double()
  case ('kinds')
    call kinds(5_int64)
  case ('long')
    call kinds(2_int64**40)
  case ('pauses', 'stop', 'nested', 'wait')
    call steps(3, 0)
  case ('early')
    call steps(3, 1)
  case ('late')
    call steps(3, 2)
  case ('spin')
    call smooth(a, b)
    flush (output_unit)
    call steps(3, -1)
  case ('io')
    print *, inside_io()
  case ('stdin')
    call smooth(a, b)
    read (*, '(a)') line
    print *, trim(line)
  end select

contains

  subroutine smooth(from, to)
    real :: from(:, :), to(:, :)
    print *, smoothed(from, to)
    print *, to
  end subroutine smooth

  integer function smoothed(from, to) result(status)
    real :: from(:, :), to(:, :)
    call f2wse_open('smooth')
    call f2wse_put('n', size(from, 1))
    call f2wse_put('m', size(from, 2))
    call f2wse_put('a', from)
    call f2wse_put('b', to)
    status = f2wse_run()
    if (status == 0) call f2wse_get('b', to)
    call f2wse_close()
  end function smoothed

  integer function inside_io()
    inside_io = smoothed(a, b)
  end function inside_io

  subroutine smooth_double()
    integer :: status
    call f2wse_open('wide')
    call f2wse_put('n', n)
    call f2wse_put('m', int(m, int64))
    call f2wse_put('a', da)
    call f2wse_put('b', db)
    status = f2wse_run()
    if (status == 0) call f2wse_get('b', db)
    call f2wse_close()
    print *, status
    print '(*(es26.17e3))', db
  end subroutine smooth_double

  subroutine kinds(shift)
    integer(int64), intent(in) :: shift
    integer(int8) :: bytes(4)
    integer(int16) :: block(2, 2, 2, 2)
    integer(int64) :: total
    logical(c_bool) :: mask(4)
    logical :: flag
    integer :: status
    bytes = [-3_int8, 0_int8, 7_int8, 100_int8]
    block = reshape([(int(i, int16), i = 1, 16)], shape(block))
    mask = [.true., .false., .false., .true.]
    flag = .true.
    total = 2_int64**50  ! set before it is used
    call f2wse_open('kinds')
    call f2wse_put('shift', shift)
    call f2wse_put('bytes', bytes)
    call f2wse_put('block', block)
    call f2wse_put('mask', mask)
    call f2wse_put('flag', flag)
    call f2wse_put('total', total)
    status = f2wse_run()
    if (status == 0) then
      call f2wse_get('bytes', bytes)
      call f2wse_get('mask', mask)
      call f2wse_get('flag', flag)
      call f2wse_get('total', total)
    end if
    call f2wse_close()
    print *, status, bytes, mask, flag, total
  end subroutine kinds

  subroutine steps(count, failing)
    integer, intent(in) :: count, failing
    integer :: status
    call f2wse_open('steps')
    call f2wse_put('count', count)
    call f2wse_put('failing', failing)
    call f2wse_put('u', a)
    do
      status = f2wse_run()
      if (status <= 0) exit
      call f2wse_get('step', j)
      call f2wse_get('u', a)
      print *, j, a(2, 1)
      flush (output_unit)
      if (scenario == 'stop') stop 7
      if (scenario == 'nested') print *, smoothed(a, b)
      if (scenario == 'wait') read (*, *)
      a(2, 1) = a(2, 1) + 1
      call f2wse_put('u', a)
    end do
    if (status == 0 .or. status == -3) call f2wse_get('u', a)
    call f2wse_close()
    print *, status, a(2, 1)
  end subroutine steps

end program scenarios

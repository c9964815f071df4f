! What the host's copy of a rewritten kernel calls during a check, so that its coverage can be measured.
module f2wse_probes
  implicit none
  private
  public :: f2wse_probe, f2wse_test, f2wse_mark, f2wse_is

  ! The probe whose value is falsified in this run. 0 stands for none, and -1 for a run with the device's accuracy.
  integer, public :: f2wse_spoilt = 0
  logical(1), allocatable, public :: f2wse_hit(:)

  interface f2wse_probe
    module procedure probe_single, probe_double, probe_integer
  end interface f2wse_probe

contains

  logical function f2wse_is(number)
    integer, intent(in) :: number
    f2wse_is = number == f2wse_spoilt
  end function f2wse_is

  logical function f2wse_mark(number)
    integer, intent(in) :: number
    f2wse_hit(number) = .true.
    f2wse_mark = f2wse_is(number)
  end function f2wse_mark

  ! A test has two numbers: this one for true, and the next for false.
  logical function f2wse_test(number, outcome)
    integer, intent(in) :: number
    logical, intent(in) :: outcome
    f2wse_hit(merge(number, number + 1, outcome)) = .true.
    f2wse_test = outcome
  end function f2wse_test

  ! Both sign and size change, since what follows may depend on only one of them.
  real(4) function probe_single(number, value)
    integer, intent(in) :: number
    real(4), intent(in) :: value
    probe_single = value
    if (f2wse_mark(number)) probe_single = -value / 2
  end function probe_single

  real(8) function probe_double(number, value)
    integer, intent(in) :: number
    real(8), intent(in) :: value
    probe_double = value
    if (f2wse_mark(number)) probe_double = -value / 2
    ! A pair of f32 is sure of 44 bits, and has the range of one f32.
    if (f2wse_is(-1)) probe_double = transfer(iand(transfer(value, 0_8), not(511_8)), value)
    if (f2wse_is(-1) .and. abs(value) < 2d0**(-100)) probe_double = 0
  end function probe_double

  integer function probe_integer(number, value)
    integer, intent(in) :: number, value
    probe_integer = value
    if (f2wse_mark(number)) probe_integer = merge(value - 1, value + 1, value > 1)
  end function probe_integer
end module f2wse_probes

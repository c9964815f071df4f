! The program's link to the f2wse launcher: one child process, started on first use, behind two pipes.
!
! This side only moves bytes; the launcher converts types and decides everything. There is no Fortran
! I/O here, because a region may be reached from a function in an I/O list.
module f2wse_link
  use, intrinsic :: iso_c_binding
  !$ use omp_lib, only: omp_in_parallel
  implicit none
  private
  public :: link_open, link_put, link_get, link_run, link_decline, link_close
  public :: link_meet, link_resume, link_step, link_locate

  integer, parameter :: long = c_int64_t

  ! The protocol; f2wse/host/protocol.py is its other half.
  integer(long), parameter :: protocol = 2
  integer(long), parameter :: do_open = 1, do_put = 2, do_get = 3, do_run = 4, do_decline = 5
  integer(long), parameter :: do_close = 6, do_quit = 7, do_meet = 8, do_resume = 9, do_step = 10
  integer(long), parameter :: do_locate = 11, do_address = 12
  integer(long), parameter :: following = -2, stop_now = -3, unhooked = -4, peek = -5  ! for `f2wse check`
  integer, parameter :: reported = 70  ! the launcher's exit status after it has printed the cause

  ! The same on Linux, macOS and the BSDs.
  integer(c_int), parameter :: sigpipe = 13, f_setfd = 2, fd_cloexec = 1, wnohang = 1
  integer(c_intptr_t), parameter :: sig_ign = 1

  type :: layout
    integer(long) :: class = 0, bytes = 0, rank = 0, address = 0
    integer(long) :: extents(4) = 1, strides(4) = 0
  end type layout

  integer(c_int) :: launcher = 0, requests = -1, replies = -1
  integer(c_int) :: ending = 0  ! the launcher's wait status, once it has ended
  logical :: ended = .false.
  logical :: wanted = .false.  ! whether the launcher has a use for the open region's data
  logical :: checking = .false.  ! whether it has a use for the hooks
  logical :: locating = .false.  ! whether a put says only where the variable lies
  character(128) :: opened = '', sending = ''  ! the region and the variable, for a message

  interface
    integer(c_int) function c_pipe(ends) bind(c, name='pipe')
      import
      integer(c_int), intent(out) :: ends(2)
    end function c_pipe
    integer(c_int) function c_fork() bind(c, name='fork')
      import
    end function c_fork
    integer(c_int) function c_execvp(file, argv) bind(c, name='execvp')
      import
      type(c_ptr), value :: file
      type(c_ptr), intent(in) :: argv(*)
    end function c_execvp
    integer(c_int) function c_waitpid(pid, status, options) bind(c, name='waitpid')
      import
      integer(c_int), value :: pid, options
      integer(c_int), intent(inout) :: status
    end function c_waitpid
    integer(c_int) function c_close(fd) bind(c, name='close')
      import
      integer(c_int), value :: fd
    end function c_close
    integer(c_int) function c_fcntl(fd, command, argument) bind(c, name='fcntl')
      import
      integer(c_int), value :: fd, command, argument
    end function c_fcntl
    integer(c_intptr_t) function c_read(fd, address, count) bind(c, name='read')
      import
      integer(c_int), value :: fd
      type(c_ptr), value :: address
      integer(c_intptr_t), value :: count
    end function c_read
    integer(c_intptr_t) function c_write(fd, address, count) bind(c, name='write')
      import
      integer(c_int), value :: fd
      type(c_ptr), value :: address
      integer(c_intptr_t), value :: count
    end function c_write
    type(c_ptr) function c_memcpy(to, from, count) bind(c, name='memcpy')
      import
      type(c_ptr), value :: to, from
      integer(c_intptr_t), value :: count
    end function c_memcpy
    integer(c_int) function c_memcmp(first, second, count) bind(c, name='memcmp')
      import
      type(c_ptr), value :: first, second
      integer(c_intptr_t), value :: count
    end function c_memcmp
    integer(c_intptr_t) function c_signal(number, handler) bind(c, name='signal')
      import
      integer(c_int), value :: number
      integer(c_intptr_t), value :: handler
    end function c_signal
    integer(c_int) function c_atexit(handler) bind(c, name='atexit')
      import
      type(c_funptr), value :: handler
    end function c_atexit
    subroutine c_exit(status) bind(c, name='exit')
      import
      integer(c_int), value :: status
    end subroutine c_exit
    subroutine c_exit_at_once(status) bind(c, name='_exit')
      import
      integer(c_int), value :: status
    end subroutine c_exit_at_once
  end interface

contains

  ! `python` and `folder` are where they were at translation; `stamp` identifies that translation.
  subroutine link_open(region, python, folder, stamp)
    character(*), intent(in) :: region, python, folder, stamp
    if (threaded()) return
    if (launcher == 0) call start(python, folder, stamp)
    locating = .false.
    opened = region
    call request(do_open, region, layout())
    wanted = reply() /= 0
  end subroutine link_open

  ! `corners` holds the address of the first element, then that of its neighbour along each dimension.
  subroutine link_put(name, class, bytes, extents, corners)
    character(*), intent(in) :: name, class
    integer, intent(in) :: bytes
    integer(long), intent(in) :: extents(:)
    type(c_ptr), intent(in) :: corners(0:)
    type(layout) :: array
    if (threaded()) return
    if (.not. wanted) return
    array = described(class, bytes, extents, corners)
    sending = name
    call request(merge(do_address, do_put, locating), name, array)
    if (.not. locating) call move(array, outward=.true.)
  end subroutine link_put

  subroutine link_get(name, class, bytes, extents, corners)
    character(*), intent(in) :: name, class
    integer, intent(in) :: bytes
    integer(long), intent(in) :: extents(:)
    type(c_ptr), intent(in) :: corners(0:)
    type(layout) :: array
    array = described(class, bytes, extents, corners)
    call request(do_get, name, array)
    if (bytes == 8) call move(array, outward=.true.)  ! so that unchanged elements keep all their digits
    if (reply() /= 0) call lost()
    call move(array, outward=.false.)
  end subroutine link_get

  integer function link_run()
    link_run = -1
    if (threaded()) return
    call request(do_run, '', layout())
    link_run = int(reply())
    checking = checking .or. link_run == following
  end function link_run

  subroutine link_decline(reason)
    character(*), intent(in) :: reason
    if (threaded()) return
    call request(do_decline, reason, layout())
    wanted = .false.
  end subroutine link_decline

  subroutine link_close()
    integer(long) :: outer
    if (threaded()) return
    call request(do_close, '', layout())
    outer = reply()  ! the state of the region around this one, if there is one
    wanted = outer /= 0
    checking = outer == following
  end subroutine link_close

  ! The hooks of `f2wse check`, in the original loop. Each says whether the puts after it are wanted.
  ! f2wse/host/check/lockstep.py explains them.
  logical function link_meet(region, call_outs, located)
    character(*), intent(in) :: region, call_outs, located
    link_meet = hook(do_meet, region, call_outs, located)
  end function link_meet

  logical function link_resume(region, located)
    character(*), intent(in) :: region, located
    link_resume = hook(do_resume, region, '', located)
  end function link_resume

  logical function link_step(region)
    character(*), intent(in) :: region
    link_step = hook(do_step, region, '', '')
  end function link_step

  logical function link_locate(region)
    character(*), intent(in) :: region
    link_locate = hook(do_locate, region, '', '')
    locating = link_locate
  end function link_locate

  logical function hook(action, region, call_outs, located)
    integer(long), intent(in) :: action
    character(*), intent(in) :: region, call_outs, located
    integer(long), target, volatile :: at(12)
    integer(long) :: answer
    hook = .false.
    if (.not. checking) return
    if (threaded()) return
    locating = .false.
    call request(action, region // ':' // call_outs // ':' // located, layout())
    do
      answer = reply()
      if (answer /= peek) exit
      call receive(address_of(c_loc(at)), 8_long * size(at))
      call move(layout(at(1), at(2), at(3), at(4), at(5:8), at(9:12)), outward=.true.)
    end do
    hook = answer >= 0
    wanted = wanted .or. hook
    checking = answer /= unhooked
  end function hook

  ! There is one link, so a region that several threads may reach runs as the original loop.
  logical function threaded()
    logical, save :: warned = .false.
    threaded = .false.
    !$ threaded = omp_in_parallel()
    if (.not. threaded) return
    !$omp critical (f2wse_warning)
    if (.not. warned) call say('warning: loops inside a parallel region run on the host [threads]')
    warned = .true.
    !$omp end critical (f2wse_warning)
  end function threaded

  subroutine start(python, folder, stamp)
    character(*), intent(in) :: python, folder, stamp
    integer(c_int) :: down(2), up(2), ignored
    integer :: length, at, n
    character(kind=c_char), allocatable, target :: words(:)
    character(:), allocatable :: interpreter, line
    type(c_ptr) :: argv(10)

    interpreter = python
    call get_environment_variable('F2WSE_PYTHON', length=length)
    if (length > 0) then
      interpreter = repeat(' ', length)
      call get_environment_variable('F2WSE_PYTHON', interpreter)
    end if
    if (c_pipe(down) /= 0) call fail('cannot make a pipe to the launcher')
    if (c_pipe(up) /= 0) call fail('cannot make a pipe to the launcher')

    ! -P keeps the program's working folder off Python's import path.
    line = word(interpreter) // word('-P') // word('-m') // word('f2wse.host.launcher') // word(folder) &
        // word(stamp) // word(decimal(down(1))) // word(decimal(up(2)))
    allocate (words(len(line)))
    argv = c_null_ptr
    argv(1) = c_loc(words(1))
    n = 1
    do at = 1, len(line)
      words(at) = line(at:at)
      if (words(at) /= c_null_char .or. at == len(line)) cycle
      n = n + 1
      argv(n) = c_loc(words(at + 1))
    end do

    ! No child may hold this side's ends, or the launcher would not see the program end.
    requests = down(2)
    replies = up(1)
    ignored = c_fcntl(requests, f_setfd, fd_cloexec)
    ignored = c_fcntl(replies, f_setfd, fd_cloexec)
    launcher = c_fork()
    if (launcher == 0) then
      ignored = c_execvp(argv(1), argv)
      call say('error: cannot start ' // interpreter // &
               '; set F2WSE_PYTHON to a Python that has f2wse [launcher-error]')
      call c_exit_at_once(reported)
    end if
    if (launcher < 0) call fail('cannot start the launcher process')
    ignored = c_close(down(1))
    ignored = c_close(up(2))
    ignored = c_atexit(c_funloc(finish))
  end subroutine start

  ! Runs when the program ends, by STOP too. Waiting means that run.json is complete by then.
  subroutine finish() bind(c, name='f2wse_link_finish')
    if (ended) return
    call request(do_quit, '', layout())
    call await(0)
    if (ending /= 0) call lost()
  end subroutine finish

  type(layout) function described(class, bytes, extents, corners) result(array)
    character(*), intent(in) :: class
    integer, intent(in) :: bytes
    integer(long), intent(in) :: extents(:)
    type(c_ptr), intent(in) :: corners(0:)
    integer :: d
    array%class = ichar(class(1:1))
    array%bytes = bytes
    array%rank = size(extents)
    array%extents(:size(extents)) = extents
    if (any(extents == 0)) return
    array%address = address_of(corners(0))
    do d = 1, size(extents)
      array%strides(d) = address_of(corners(d)) - array%address
    end do
  end function described

  ! Sends or receives the elements in Fortran order. The array changes only once all have arrived.
  subroutine move(array, outward)
    type(layout), intent(in) :: array
    logical, intent(in) :: outward
    character(kind=c_char), allocatable, target :: buffer(:)
    integer(long) :: counts(4), run, total, i, j, k, l
    integer(c_intptr_t) :: packed, spread
    type(c_ptr) :: ignored
    integer :: d

    total = array%bytes * product(array%extents)
    if (total == 0) return
    counts = array%extents
    run = array%bytes  ! of contiguous memory
    do d = 1, 4
      if (counts(d) > 1 .and. array%strides(d) /= run) exit
      run = run * counts(d)
      counts(d) = 1
    end do
    if (outward .and. run == total) then
      call send(int(array%address, c_intptr_t), total)
      return
    end if

    allocate (buffer(total))
    packed = address_of(c_loc(buffer))
    if (.not. outward) call receive(packed, total)
    do l = 0, counts(4) - 1
      do k = 0, counts(3) - 1
        do j = 0, counts(2) - 1
          do i = 0, counts(1) - 1
            spread = array%address + i * array%strides(1) + j * array%strides(2) &
                + k * array%strides(3) + l * array%strides(4)
            if (outward) then
              ignored = c_memcpy(pointer_to(packed), pointer_to(spread), int(run, c_intptr_t))
            else if (c_memcmp(pointer_to(spread), pointer_to(packed), int(run, c_intptr_t)) /= 0) then
              ! What has not changed may be a constant, in memory that cannot be written.
              ignored = c_memcpy(pointer_to(spread), pointer_to(packed), int(run, c_intptr_t))
            end if
            packed = packed + run
          end do
        end do
      end do
    end do
    if (outward) call send(address_of(c_loc(buffer)), total)
  end subroutine move

  subroutine request(action, text, array)
    integer(long), intent(in) :: action
    character(*), intent(in) :: text
    type(layout), intent(in) :: array
    integer(long), target :: header(15)
    character(len(text), kind=c_char), target :: copy
    header = [protocol, action, int(len(text), long), array%class, array%bytes, array%rank, array%address, &
              array%extents, array%strides]
    call send(address_of(c_loc(header)), 8_long * size(header))
    copy = text
    if (len(text) > 0) call send(address_of(c_loc(copy)), int(len(text), long))
  end subroutine request

  integer(long) function reply()
    integer(long), target, volatile :: answer
    call receive(address_of(c_loc(answer)), 8_long)
    reply = answer
    if (reply == stop_now) call c_exit(0)
  end function reply

  subroutine send(address, count)
    integer(c_intptr_t), intent(in) :: address
    integer(long), intent(in) :: count
    integer(c_intptr_t) :: done, step, handler
    integer :: failures
    failures = 0
    handler = c_signal(sigpipe, sig_ign)  ! a dead launcher must give a message, not a silent end
    done = 0
    do while (done < count .and. .not. ended)
      step = c_write(requests, pointer_to(address + done), int(min(count - done, 2_long**30), c_intptr_t))
      if (step < 0) call await(wnohang)  ! try again if it was only a signal
      done = done + max(step, 0_c_intptr_t)
      failures = merge(failures + 1, 0, step < 0)
      if (failures < 100000) cycle
      ended = .true.  ! in the middle of a request, so the launcher cannot be asked to quit
      call fail(trim(opened) // ': ' // trim(sending) // ' is declared larger than the memory that it was given')
    end do
    handler = c_signal(sigpipe, handler)
    if (done < count) call lost()
  end subroutine send

  subroutine receive(address, count)
    integer(c_intptr_t), intent(in) :: address
    integer(long), intent(in) :: count
    integer(c_intptr_t) :: done, step
    done = 0
    do while (done < count)
      step = c_read(replies, pointer_to(address + done), int(min(count - done, 2_long**30), c_intptr_t))
      if (step < 0) call await(wnohang)
      if (step == 0 .or. ended) call lost()
      done = done + max(step, 0_c_intptr_t)
    end do
  end subroutine receive

  subroutine await(options)
    integer(c_int), intent(in) :: options
    if (.not. ended) ended = c_waitpid(launcher, ending, options) /= 0
  end subroutine await

  ! Stops the program, because the launcher has ended with work unfinished.
  subroutine lost()
    call await(0)
    if (ending / 256 == reported) call c_exit(1)
    if (mod(ending, 128) /= 0) call fail('the launcher was killed by signal ' // decimal(mod(ending, 128)))
    call fail('the launcher ended with status ' // decimal(ending / 256))
  end subroutine lost

  subroutine fail(cause)
    character(*), intent(in) :: cause
    call say('error: ' // cause // ' [launcher-error]')
    call c_exit(1)
  end subroutine fail

  subroutine say(text)
    character(*), intent(in) :: text
    character(len(text) + 8, kind=c_char), target :: line
    integer(c_intptr_t) :: ignored
    line = 'f2wse: ' // text // c_new_line
    ignored = c_write(2, c_loc(line), int(len(line), c_intptr_t))
  end subroutine say

  integer(c_intptr_t) function address_of(pointer)
    type(c_ptr), value :: pointer
    address_of = transfer(pointer, address_of)
  end function address_of

  type(c_ptr) function pointer_to(address)
    integer(c_intptr_t), value :: address
    pointer_to = transfer(address, pointer_to)
  end function pointer_to

  function word(text)
    character(*), intent(in) :: text
    character(len(text) + 1) :: word
    word = text // c_null_char
  end function word

  recursive function decimal(number) result(digits)
    integer(c_int), intent(in) :: number
    character(:), allocatable :: digits
    digits = achar(iachar('0') + mod(number, 10))
    if (number >= 10) digits = decimal(number / 10) // digits
  end function decimal

end module f2wse_link

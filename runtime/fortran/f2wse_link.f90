! The program's link to the f2wse launcher: one child process, started on first use, behind two pipes.
!
! This side only moves bytes; the launcher converts types and decides everything. There is no Fortran
! I/O here, because a region may be reached from a function in an I/O list. Every procedure is RECURSIVE
! and every kind is explicit, so that the user's flags, such as -fno-automatic, change nothing.

module f2wse_posix
  use, intrinsic :: iso_c_binding
  implicit none

  ! The same on Linux, macOS and the BSDs.
  integer(c_int), parameter :: sigpipe = 13, f_setfd = 2, fd_cloexec = 1, blocking = 0, wnohang = 1
  integer(c_int), parameter :: stderr = 2, success = 0, failure = 1
  integer(c_intptr_t), parameter :: sig_ign = 1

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
    integer(c_int) function c_feholdexcept(environment) bind(c, name='feholdexcept')
      import
      integer(c_int64_t), intent(inout) :: environment(*)
    end function c_feholdexcept
    integer(c_int) function c_fesetenv(environment) bind(c, name='fesetenv')
      import
      integer(c_int64_t), intent(in) :: environment(*)
    end function c_fesetenv
  end interface
end module f2wse_posix

module f2wse_link
  use f2wse_posix
  !$ use omp_lib, only: omp_in_parallel
  implicit none
  private
  public :: link_open, link_wanted, link_put, link_get, link_run, link_decline, link_close, link_fetch
  public :: link_enter, link_leave, link_locate, link_skip, link_replaying, link_meet, link_resume, link_step

  integer, parameter :: long = c_int64_t

  ! The protocol; f2wse/host/protocol.py is its other half.
  integer(long), parameter :: protocol = 3
  integer(long), parameter :: do_open = 1, do_put = 2, do_get = 3, do_run = 4, do_decline = 5
  integer(long), parameter :: do_close = 6, do_quit = 7, do_meet = 8, do_resume = 9, do_step = 10
  integer(long), parameter :: do_locate = 11, do_address = 12, do_enter = 13, do_leave = 14, do_skip = 15
  integer(long), parameter :: on_host = -1, following = -2, rewinding = -3, unhooked = -4
  integer(long), parameter :: peek = -5, poke = -6, stop_now = -7
  ! The launcher's exit statuses after it has printed the cause: the program must stop, or can go on alone.
  integer(c_int), parameter :: reported = 70, resigned = 71

  type :: layout
    integer(long) :: class = 0, bytes = 0, rank = 0, address = 0
    integer(long) :: extents(4) = 1, strides(4) = 0
  end type layout

  integer(c_int) :: launcher = 0, requests = -1, replies = -1
  integer(c_int) :: ending = 0  ! the launcher's wait status, once it has ended
  logical :: ended = .false.
  logical :: alone = .false.  ! the launcher is gone, so every region runs as the original loop
  integer :: depth = 0  ! of open regions, since a call-out may reach another
  integer :: bound = 0  ! the depth of the outermost that can no longer do without the launcher, or 0
  logical :: wanted = .false.  ! whether the launcher has a use for the open region's data
  integer(long) :: hooks = unhooked  ! or `following` or `rewinding`, while it has a use for the hooks
  logical :: locating = .false.  ! whether a put says only where the variable lies
  logical :: unreadable = .false.  ! whether memory that was to be sent does not exist
  logical :: holding = .false.
  integer(long) :: environment(64)  ! room for C's fenv_t
  character(:), allocatable :: missed  ! the regions that threads have reached, each followed by a blank
  character(kind=c_char), target :: buffer(65536)

contains

  ! `python` and `folder` are where they were at translation; `stamp` identifies that translation.
  ! `main` is the launcher's Python module.
  recursive subroutine link_open(region, python, main, folder, stamp)
    character(*), intent(in) :: region, python, main, folder, stamp
    if (threaded()) then
      !$omp critical (f2wse_threads)
      if (.not. allocated(missed)) then
        call say('warning: loops inside a parallel region run on the host [threads]')
        missed = ' '
      end if
      if (index(missed, ' ' // region // ' ') == 0) missed = missed // region // ' '
      !$omp end critical (f2wse_threads)
      return
    end if
    if (launcher == 0) call start(python, main, folder, stamp)
    depth = depth + 1
    locating = .false.
    call request(do_open, region, layout())
    wanted = reply() > 0
    ! The values that are now worked out for the device may be ones that the loop never needs,
    ! so until the run they must neither trap nor raise a flag.
    holding = c_feholdexcept(environment) == 0
  end subroutine link_open

  ! Whether it is worth working out what the region needs.
  recursive logical function link_wanted()
    link_wanted = .false.
    if (.not. threaded()) link_wanted = wanted
  end function link_wanted

  ! `corners` holds the address of the first element, then that of its neighbour along each dimension.
  recursive subroutine link_put(name, class, bytes, extents, corners)
    character(*), intent(in) :: name, class
    integer(long), intent(in) :: bytes, extents(:)
    type(c_ptr), intent(in) :: corners(0:)
    type(layout) :: array
    if (threaded()) return
    if (.not. wanted) return
    array = described(class, bytes, extents, corners)
    call request(merge(do_address, do_put, locating), name, array)
    if (.not. locating) call move(array, outward=.true.)
    if (unreadable) call link_decline('{' // name // '} is declared larger than the memory that it was given')
    unreadable = .false.
  end subroutine link_put

  ! The launcher writes the variable, and may read it first.
  recursive subroutine link_get(name, class, bytes, extents, corners)
    character(*), intent(in) :: name, class
    integer(long), intent(in) :: bytes, extents(:)
    type(c_ptr), intent(in) :: corners(0:)
    integer(long) :: ignored
    call request(do_get, name, described(class, bytes, extents, corners))
    ignored = reply()
  end subroutine link_get

  ! Outside any region: the launcher fills the buffer with the array that it holds for the address `start`.
  recursive logical function link_fetch(start, buffer, bytes) result(has_arrived)
    type(c_ptr), value :: start, buffer
    integer(long), intent(in) :: bytes
    type(layout) :: array
    has_arrived = .false.
    if (ended) return
    array = layout(ichar('i'), 1, 1, address_of(buffer))
    array%extents(1) = bytes
    array%strides(1) = 1
    call request(do_get, trim(decimal(address_of(start))), array)
    has_arrived = reply() == 0
  end function link_fetch

  recursive integer(long) function link_run() result(status)
    status = on_host
    if (threaded()) return
    if (holding) holding = c_fesetenv(environment) /= 0
    call request(do_run, '', layout())
    status = reply()
    if (status /= on_host .and. bound == 0) bound = depth
    if (status == following .or. status == rewinding) hooks = status
  end function link_run

  recursive subroutine link_decline(reason)
    character(*), intent(in) :: reason
    if (threaded()) return
    call request(do_decline, reason, layout())
    wanted = reply() > 0
  end subroutine link_decline

  recursive subroutine link_close()
    integer(long) :: outer
    if (threaded()) return
    if (bound == depth) bound = 0
    depth = depth - 1
    call request(do_close, '', layout())
    outer = reply()  ! the state of the regions around this one
    wanted = outer /= on_host
    hooks = merge(outer, unhooked, outer == following .or. outer == rewinding)
  end subroutine link_close

  ! The hooks in the original loop. f2wse/splice/hooks.py says where they stand and what they mean.
  ! Each says whether the puts or gets after it are wanted.

  recursive logical function link_enter(region, call)
    character(*), intent(in) :: region, call
    link_enter = hook(do_enter, region, call)
  end function link_enter

  recursive subroutine link_leave(region)
    character(*), intent(in) :: region
    logical :: ignored
    ignored = hook(do_leave, region, '')
  end subroutine link_leave

  recursive logical function link_locate(region)
    character(*), intent(in) :: region
    link_locate = hook(do_locate, region, '')
  end function link_locate

  recursive logical function link_skip(region, call_outs)
    character(*), intent(in) :: region, call_outs
    link_skip = .false.
    if (hooks == rewinding) link_skip = hook(do_skip, region, call_outs)
  end function link_skip

  recursive logical function link_replaying()
    link_replaying = hooks == rewinding
  end function link_replaying

  recursive logical function link_meet(region, call_outs)
    character(*), intent(in) :: region, call_outs
    link_meet = hook(do_meet, region, call_outs)
  end function link_meet

  recursive logical function link_resume(region, call_outs)
    character(*), intent(in) :: region, call_outs
    link_resume = hook(do_resume, region, call_outs)
  end function link_resume

  recursive logical function link_step(region)
    character(*), intent(in) :: region
    link_step = hook(do_step, region, '')
  end function link_step

  recursive logical function hook(action, region, text)
    integer(long), intent(in) :: action
    character(*), intent(in) :: region, text
    integer(long) :: answer
    hook = .false.
    if (hooks == unhooked) return
    if (threaded()) return
    call request(action, region // ' ' // text, layout())
    answer = reply()
    hook = answer >= 0
    locating = hook .and. (action == do_enter .or. action == do_locate)
    wanted = wanted .or. hook
    if (answer == unhooked) hooks = unhooked
  end function hook

  ! There is one link, so a region that several threads may reach runs as the original loop.
  recursive logical function threaded()
    threaded = .false.
    !$ threaded = omp_in_parallel()
  end function threaded

  recursive subroutine start(python, main, folder, stamp)
    character(*), intent(in) :: python, main, folder, stamp
    integer(c_int) :: down(2), up(2), ignored
    integer :: length, at, n
    character(kind=c_char), allocatable, target, save :: words(:)  ! else -fno-automatic leaves them undefined
    character(:), allocatable, save :: interpreter, line
    type(c_ptr) :: argv(10)

    interpreter = python
    call get_environment_variable('F2WSE_PYTHON', length=length)
    if (length > 0) then
      interpreter = repeat(' ', length)
      call get_environment_variable('F2WSE_PYTHON', interpreter)
    end if
    launcher = -1
    if (c_pipe(down) == 0) then
      if (c_pipe(up) == 0) launcher = 0
    end if
    if (launcher < 0) then
      call give_up('cannot make a pipe to the launcher')
      return
    end if

    ! -P keeps the program's working folder off Python's import path.
    line = word(interpreter) // word('-P') // word('-m') // word(main) // word(folder) &
        // word(stamp) // word(trim(decimal(int(down(1), long)))) // word(trim(decimal(int(up(2), long))))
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
      call say('warning: all loops run on the host: cannot start ' // interpreter // &
               '; set F2WSE_PYTHON to a Python that has f2wse [launcher-error]')
      call c_exit_at_once(resigned)
    end if
    ignored = c_close(down(1))
    ignored = c_close(up(2))
    if (launcher < 0) call give_up('cannot start the launcher process')
    ignored = c_atexit(c_funloc(finish))
  end subroutine start

  ! Runs when the program ends, by STOP too. Waiting means that run.json is complete by then.
  recursive subroutine finish() bind(c, name='f2wse_link_finish')
    if (ended .or. alone) return
    bound = 0
    if (.not. allocated(missed)) missed = ' '
    call request(do_quit, missed, layout())
    call await(blocking)
    if (ending /= 0) call lost()
  end subroutine finish

  recursive function described(class, bytes, extents, corners) result(array)
    character(*), intent(in) :: class
    integer(long), intent(in) :: bytes, extents(:)
    type(c_ptr), intent(in) :: corners(0:)
    type(layout) :: array
    integer :: d
    array = layout(ichar(class(1:1)), bytes, size(extents))
    array%extents(:size(extents)) = extents
    if (any(extents == 0)) return
    array%address = address_of(corners(0))
    do d = 1, size(extents)
      array%strides(d) = address_of(corners(d)) - array%address
    end do
  end function described

  ! Sends or receives the elements in Fortran order.
  recursive subroutine move(array, outward)
    type(layout), intent(in) :: array
    logical, intent(in) :: outward
    integer(long) :: counts(4), run, left, filled, used, done, piece, start, i, j, k, l
    type(c_ptr) :: packed, spread, ignored
    integer :: d

    left = array%bytes * product(array%extents)
    if (left == 0) return
    counts = array%extents
    run = array%bytes  ! of contiguous memory
    do d = 1, 4
      if (counts(d) > 1 .and. array%strides(d) /= run) exit
      run = run * counts(d)
      counts(d) = 1
    end do
    if (outward .and. run == left) then
      call send(array%address, left)
      return
    end if

    filled = 0
    used = 0
    do l = 0, counts(4) - 1
      do k = 0, counts(3) - 1
        do j = 0, counts(2) - 1
          do i = 0, counts(1) - 1
            start = array%address + sum([i, j, k, l] * array%strides)
            done = 0
            do while (done < run)
              if (used == filled) then
                used = 0
                filled = min(left, size(buffer, kind=long))
                left = left - filled
                if (.not. outward) call receive(address_of(c_loc(buffer)), filled)
              end if
              piece = min(run - done, filled - used)
              packed = c_loc(buffer(used + 1))
              spread = pointer_to(start + done)
              if (outward) then
                ignored = c_memcpy(packed, spread, int(piece, c_intptr_t))
              else if (c_memcmp(spread, packed, int(piece, c_intptr_t)) /= 0) then
                ! What has not changed may be a constant, in memory that cannot be written.
                ignored = c_memcpy(spread, packed, int(piece, c_intptr_t))
              end if
              done = done + piece
              used = used + piece
              if (outward .and. used == filled) call send(address_of(c_loc(buffer)), filled)
            end do
          end do
        end do
      end do
    end do
  end subroutine move

  recursive subroutine request(action, text, array)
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

  ! Before it answers, the launcher may read and write the program's memory.
  recursive integer(long) function reply() result(number)
    integer(long), target, volatile :: answer, at(12)
    do
      call receive(address_of(c_loc(answer)), 8_long)
      number = merge(on_host, answer, alone)
      if (number /= peek .and. number /= poke) exit
      call receive(address_of(c_loc(at)), 8_long * size(at))
      call move(layout(at(1), at(2), at(3), at(4), at(5:8), at(9:12)), outward=number == peek)
    end do
    if (number == stop_now) call c_exit(success)
  end function reply

  recursive subroutine send(address, count)
    integer(long), intent(in) :: address, count
    integer(long) :: done, step
    integer(c_intptr_t) :: handler
    integer :: failures
    if (alone) return
    failures = 0
    handler = c_signal(sigpipe, sig_ign)  ! a dead launcher must give a message, not a silent end
    done = 0
    do while (done < count .and. .not. ended)
      if (failures < 100000) then
        step = c_write(requests, pointer_to(address + done), int(min(count - done, 2_long**30), c_intptr_t))
        failures = merge(failures + 1, 0, step < 0)
      else  ! Old codes pass one element for an array that they do not use. Any bytes complete the request.
        unreadable = .true.
        step = c_write(requests, c_loc(buffer), int(min(count - done, size(buffer, kind=long)), c_intptr_t))
      end if
      if (step < 0) call await(wnohang)  ! try again if it was only a signal
      done = done + max(step, 0_long)
    end do
    handler = c_signal(sigpipe, handler)
    if (done < count) call lost()
  end subroutine send

  recursive subroutine receive(address, count)
    integer(long), intent(in) :: address, count
    integer(long) :: done, step
    done = 0
    do while (done < count .and. .not. alone)
      step = c_read(replies, pointer_to(address + done), int(min(count - done, 2_long**30), c_intptr_t))
      if (step < 0) call await(wnohang)
      if (step == 0 .or. ended) call lost()
      done = done + max(step, 0_long)
    end do
  end subroutine receive

  recursive subroutine await(options)
    integer(c_int), intent(in) :: options
    if (.not. ended) ended = c_waitpid(launcher, ending, options) /= 0
  end subroutine await

  ! The launcher has ended with work unfinished.
  recursive subroutine lost()
    integer :: status, signal
    if (alone) return
    call await(blocking)
    status = ending / 256
    signal = mod(int(ending), 128)
    if (status == reported) call c_exit(failure)
    if (status == resigned .and. bound == 0) then
      alone = .true.
    else if (signal /= 0) then
      call give_up('the launcher was killed by signal ' // trim(decimal(int(signal, long))))
    else
      call give_up('the launcher ended with status ' // trim(decimal(int(status, long))))
    end if
    wanted = .false.
  end subroutine lost

  ! The launcher holds the only record of a region that has paused, or whose results are under way.
  recursive subroutine give_up(cause)
    character(*), intent(in) :: cause
    if (bound /= 0) then
      call say('error: ' // cause // ' [launcher-error]')
      call c_exit(failure)
    end if
    call say('warning: all further loops run on the host: ' // cause // ' [launcher-error]')
    alone = .true.
  end subroutine give_up

  recursive subroutine say(text)
    character(*), intent(in) :: text
    character(len(text) + 8, kind=c_char), target :: line
    integer(c_intptr_t) :: ignored
    line = 'f2wse: ' // text // c_new_line
    ignored = c_write(stderr, c_loc(line), int(len(line), c_intptr_t))
  end subroutine say

  recursive integer(long) function address_of(pointer)
    type(c_ptr), value :: pointer
    address_of = transfer(pointer, 0_c_intptr_t)
  end function address_of

  recursive type(c_ptr) function pointer_to(address)
    integer(long), value :: address
    pointer_to = transfer(int(address, c_intptr_t), c_null_ptr)
  end function pointer_to

  recursive function word(text)
    character(*), intent(in) :: text
    character(len(text) + 1) :: word
    word = text // c_null_char
  end function word

  ! Padded with blanks, since gfortran loses the length of an allocatable result under -fno-automatic.
  recursive function decimal(number) result(digits)
    integer(long), intent(in) :: number
    character(20) :: digits
    digits = achar(iachar('0') + mod(number, 10_long))
    if (number >= 10) digits = trim(decimal(number / 10)) // digits
  end function decimal

end module f2wse_link

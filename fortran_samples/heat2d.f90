! Heat in a plate, in double precision, on a grid whose size is known only at run time.
! The time levels swap by pointer, and the device pauses for the progress report.
! launches: 4
program heat2d
  use, intrinsic :: iso_fortran_env, only: real64
  implicit none
  real(real64), pointer :: now(:, :), next(:, :), spare(:, :)
  real(real64) :: alpha = 0.2_real64
  integer :: nx = 14, ny = 9, steps = 30, i, j, step
  character(16) :: argument

  if (command_argument_count() > 0) then
    call get_command_argument(1, argument)
    read (argument, *) nx
  end if
  allocate (now(0:nx+1, 0:ny+1), next(0:nx+1, 0:ny+1))
  do j = 0, ny + 1
    do i = 0, nx + 1
      now(i, j) = 20 + mod(37 * i * i + 11 * j + 5 * i * j, 61)
    end do
  end do
  next = now

  do step = 1, steps
    do j = 1, ny
      do i = 1, nx
        next(i, j) = now(i, j) + alpha * (now(i-1, j) + now(i+1, j) + now(i, j-1) + now(i, j+1) & ! hot
                                          - 4 * now(i, j))
      end do
    end do
    spare => now
    now => next
    next => spare
    if (mod(step, 10) == 0) print '(a, i4, a, f10.4)', 'step', step, '  centre', now(nx / 2, ny / 2)
  end do

  print '(8f10.4)', now
end program heat2d

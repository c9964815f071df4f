! expect: offload
! loads: 1
! The host keeps the outer loop, and three regions of two ranks take turns in it. Their sizes are read at run
! time, one of them is visited with two sizes, and the host changes one element between two visits. The loop
! that paints the first state and the nest after the end run once, so they stay on the host.
module smoothers
  implicit none
contains
  subroutine relax(u, steps)
    real, intent(inout) :: u(0:, 0:)
    integer, intent(in) :: steps
    real :: new(0:ubound(u, 1), 0:ubound(u, 2))
    integer :: step, m, n
    m = ubound(u, 1) - 1
    n = ubound(u, 2) - 1
    new = u
    do step = 1, steps
       new(1:m, 1:n) = 0.4*u(0:m-1, 1:n) + 0.35*u(2:m+1, 1:n) + 0.25*u(1:m, 2:n+1) ! hot
       u = new
    end do
  end subroutine relax
end module smoothers

program regions_share_one_load
  use smoothers
  implicit none
  character(20) :: text = '8 5 11'
  real, allocatable :: fine(:, :), coarse(:, :), line(:), edges(:), slope(:, :)
  real :: heights(2) = [3.0, -2.0], lefts(2) = [1.5, 4.5]
  complex :: phase
  integer :: nx, ny, length, i, j, step, shape
  read (text, *) nx, ny, length
  allocate (fine(0:nx+1, 0:ny+1), coarse(0:nx/2+1, 0:ny+1), line(length), edges(0:nx+2), slope(nx, ny))
  fine = reshape([(real(mod(7*i*i, 23)), i = 1, size(fine))], [nx + 2, ny + 2])
  coarse = reshape([(real(mod(5*i*i, 19)), i = 1, size(coarse))], [nx/2 + 2, ny + 2])
  line = [(real(mod(3*i*i, 17)), i = 1, length)]
  edges = [(real(i), i = 0, nx + 2)]
  do shape = 1, ny - 3
     do j = 0, ny + 1
        do i = 0, nx + 1
           if (edges(i + 1) > lefts(shape) .and. edges(i) < lefts(shape)) fine(i, j) = heights(shape)
        end do
     end do
  end do
  phase = (0.3, 0.1)
  do while (abs(phase) < 1)
     call relax(fine, 3)
     fine(2, 2) = fine(2, 2) + real(phase)
     do step = 1, 2
        line(2:length) = 0.5*(line(1:length-1) + line(2:length)) ! hot
     end do
     call relax(coarse, 2)
     do step = 1, 2
        fine(1:nx, 1:ny) = max(fine(0:nx-1, 0:ny-1), fine(1:nx, 1:ny)) - 0.125 ! hot
     end do
     phase = 1.6*phase
  end do
  print '(a)', 'done'
  slope = fine(2:nx+1, 1:ny) - fine(0:nx-1, 1:ny)
  write (*, '(5es16.7)') fine, coarse, line, slope
end program regions_share_one_load

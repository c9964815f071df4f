! Solves A x = b by Gauss-Seidel iteration, for a matrix in Matrix Market coordinate format.
! Each pass is a sparse product and a triangular solve. The file is the first argument, or network.mtx.
program solve
  implicit none
  integer, allocatable :: first(:), column(:)
  real, allocatable :: entry(:), b(:), x(:), r(:), z(:)
  real :: total, diagonal
  integer :: n, i, k, pass

  call read_matrix()
  b = [(1.0 + 0.1 * mod(i * i, 7), i = 1, n)]
  allocate (x(n), r(n), z(n), source=0.0)

  do pass = 1, 100
    do i = 1, n
      total = 0
      do k = first(i), first(i + 1) - 1
        total = total + entry(k) * x(column(k)) ! hot
      end do
      r(i) = b(i) - total
    end do
    if (norm2(r) < 1e-3 * norm2(b)) exit

    do i = 1, n
      total = r(i)
      do k = first(i), first(i + 1) - 1
        if (column(k) < i) total = total - entry(k) * z(column(k)) ! hot
        if (column(k) == i) diagonal = entry(k)
      end do
      z(i) = total / diagonal
    end do
    x = x + z
  end do
  print '(a, i0, a)', 'x after ', pass - 1, ' passes:'
  print '(6es16.7)', x

contains

  ! Real and square, general or symmetric. The result is in CSR form.
  subroutine read_matrix()
    character(1024) :: path, line
    integer, allocatable :: rows(:), columns(:), next(:)
    real, allocatable :: values(:)
    logical, allocatable :: mirrored(:)
    logical :: symmetric
    integer :: unit, width, count, e

    path = 'network.mtx'
    if (command_argument_count() > 0) call get_command_argument(1, path)
    open (newunit=unit, file=path, status='old', action='read')
    read (unit, '(a)') line
    if (index(line, 'matrix coordinate real') == 0) error stop 'not a real matrix in coordinate format'
    symmetric = index(line, ' symmetric') > 0
    do while (line(1:1) == '%')
      read (unit, '(a)') line
    end do
    read (line, *) n, width, count
    if (width /= n) error stop 'the matrix is not square'
    allocate (rows(count), columns(count), values(count))
    read (unit, *) (rows(e), columns(e), values(e), e = 1, count)
    close (unit)

    mirrored = symmetric .and. rows /= columns
    values = [values, pack(values, mirrored)]
    next = [rows, pack(columns, mirrored)]
    columns = [columns, pack(rows, mirrored)]
    rows = next

    allocate (first(n + 1), source=0)
    allocate (column(size(rows)), entry(size(rows)))
    first(1) = 1
    !$f2wse host
    do e = 1, size(rows)
      first(rows(e) + 1) = first(rows(e) + 1) + 1
    end do
    !$f2wse host
    do e = 1, n
      first(e + 1) = first(e + 1) + first(e)
    end do
    next = first
    do e = 1, size(rows)
      column(next(rows(e))) = columns(e)
      entry(next(rows(e))) = values(e)
      next(rows(e)) = next(rows(e)) + 1
    end do
  end subroutine
end program

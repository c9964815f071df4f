! What a PSy layer calls to have its loops run on the device. Written by f2wse.
!
! It tells the launcher only where the operands lie. The launcher reads those that the device lacks, and
! f2wse_watch.c sees to it that the host gets a result when it first touches it.
module f2wse_invoke
  use, intrinsic :: iso_c_binding
  use f2wse_link, only: link_put, link_run, link_close, link_fetch
  use function_space_mod, only: function_space_type
  use mesh_mod, only: mesh_type
  !$ use omp_lib, only: omp_in_parallel
  implicit none
  private
  public :: f2wse_begin, f2wse_pass, f2wse_pass_nothing, f2wse_pass_space, f2wse_launch, f2wse_ran, f2wse_result

  integer, parameter :: long = c_int64_t

  ! f2wse/psyclone/invokes/operands.py reads these.
  type, bind(c) :: operand
    integer(long) :: class = 0, bytes = 0, rank = 0
    integer(long) :: address = 0  ! or the bits of a scalar
    integer(long) :: block = 0, is_whole = 0
    integer(long) :: state = 0  ! the launcher sets it: 1 if it has a copy of the block, 2 if it has the only one
    integer(long) :: extents(4) = 0, lows(4) = 1
  end type operand

  type :: neighbours
    integer :: mesh_id
    integer(c_int32_t), pointer :: cell_next(:, :)
  end type neighbours

  type(operand), allocatable, target :: operands(:)
  real(c_double), allocatable, target :: results(:)
  type(neighbours), allocatable :: meshes(:)
  integer :: passed = 0
  logical :: ran = .false.

  interface f2wse_pass
    module procedure pass_f4, pass_f8, pass_i4, pass_i8, pass_b1, pass_b4
  end interface f2wse_pass

  ! A reduction over all dofs, in the kind of the second argument.
  interface f2wse_result
    module procedure result_f4, result_f8, result_i4
  end interface f2wse_result

  interface
    subroutine f2wse_open(region)
      character(*), intent(in) :: region
    end subroutine f2wse_open
    type(c_ptr) function block_of(start, bytes, is_whole) bind(c, name='f2wse_block_of')
      import
      type(c_ptr), value :: start
      integer(long), value :: bytes
      integer(c_int), intent(out) :: is_whole
    end function block_of
    subroutine watch(start, state) bind(c, name='f2wse_watch')
      import
      type(c_ptr), value :: start
      integer(c_int), value :: state
    end subroutine watch
    type(c_ptr) function next_released() bind(c, name='f2wse_next_released')
      import
    end function next_released
  end interface

contains

  ! There is one link to the launcher, so loops that several threads share run on the host.
  logical function f2wse_begin()
    f2wse_begin = .true.
    !$ f2wse_begin = .not. omp_in_parallel()
    if (f2wse_begin) passed = 0
  end function f2wse_begin

  logical function f2wse_ran()
    f2wse_ran = ran
    !$ if (omp_in_parallel()) f2wse_ran = .false.
  end function f2wse_ran

  subroutine f2wse_launch(name, reductions)
    character(*), intent(in) :: name
    integer, intent(in) :: reductions
    integer(long), allocatable, target :: released(:)
    integer :: n

    allocate (released(1), source=0_long)
    do
      released(1) = transfer(next_released(), 0_long)
      if (released(1) == 0) exit
      released = [0_long, released]
    end do
    results = [(0.0_c_double, n = 0, reductions)]
    call f2wse_open(name)
    call put('released', 'i', c_loc(released), size(released, kind=long))
    call put('operands', 'i', c_loc(operands), passed * c_sizeof(operand()) / 8)
    call put('results', 'f', c_loc(results), size(results, kind=long))
    ran = link_run() == 0
    call link_close()
    do n = 1, passed
      associate (each => operands(n))
        if (each%state > 0) call watch(transfer(each%block, c_null_ptr), int(each%state, c_int))
      end associate
    end do
  end subroutine f2wse_launch

  subroutine put(name, class, start, count)
    character(*), intent(in) :: name, class
    type(c_ptr), value :: start
    integer(long), intent(in) :: count
    call link_put(name, class, 8_long, [count], [start, transfer(transfer(start, 0_long) + 8, start)])
  end subroutine put

  ! It may be called from any thread, and in the middle of an I/O statement.
  recursive integer(c_int) function fetch(start, buffer, bytes) bind(c, name='f2wse_fetch')
    type(c_ptr), value :: start, buffer
    integer(long), value :: bytes
    fetch = merge(1, 0, link_fetch(start, buffer, bytes))
  end function fetch

  ! In place of a variable that is not allocated.
  subroutine f2wse_pass_nothing()
    integer :: n
    if (.not. allocated(operands)) allocate (operands(0))
    if (passed == size(operands)) operands = [operands, (operand(), n = 1, 64)]
    passed = passed + 1
    operands(passed) = operand()
  end subroutine f2wse_pass_nothing

  subroutine f2wse_pass_space(space)
    type(function_space_type), target, intent(in) :: space
    call f2wse_pass(space%get_nlayers())
    call f2wse_pass(space%get_last_dof_owned())
    call f2wse_pass(space%get_undf())
    call f2wse_pass(space%get_whole_dofmap())
    call f2wse_pass(cell_next_of(space%get_mesh()))
  end subroutine f2wse_pass_space

  ! Each cell's neighbour to the west, south, east and north. The launcher holds all dofmaps against it.
  function cell_next_of(mesh) result(cell_next)
    type(mesh_type), intent(in) :: mesh
    integer(c_int32_t), pointer :: cell_next(:, :)
    integer :: n, side, cell
    if (.not. allocated(meshes)) allocate (meshes(0))
    do n = 1, size(meshes)
      cell_next => meshes(n)%cell_next
      if (meshes(n)%mesh_id == mesh%get_id() .and. size(cell_next, 2) == mesh%get_ncells_2d()) return
    end do
    allocate (cell_next(4, mesh%get_ncells_2d()))
    do cell = 1, size(cell_next, 2)
      cell_next(:, cell) = [(mesh%get_cell_next(side, cell), side = 1, 4)]
    end do
    meshes = [meshes, neighbours(mesh%get_id(), cell_next)]
  end function cell_next_of

  subroutine pass(class, bytes, extents, start, is_in_one_piece, lows)
    character, intent(in) :: class
    integer, intent(in) :: bytes
    integer(long), intent(in) :: extents(:)
    type(c_ptr), value :: start
    logical, intent(in) :: is_in_one_piece
    integer, intent(in), optional :: lows(:)
    integer(c_int8_t), pointer :: bits(:)
    integer(c_int) :: is_whole

    call f2wse_pass_nothing()
    if (size(extents) > 4 .or. .not. is_in_one_piece) return
    associate (new => operands(passed), rank => size(extents))
      new = operand(ichar(class), bytes, rank, transfer(start, 0_long))
      new%extents(:rank) = extents
      if (present(lows)) new%lows(:rank) = lows
      if (rank == 0) then
        call c_f_pointer(start, bits, [bytes])
        new%address = transfer([bits, spread(0_c_int8_t, 1, 8)], 0_long)
      else
        new%block = transfer(block_of(start, bytes * product(extents), is_whole), 0_long)
        new%is_whole = is_whole
      end if
    end associate
  end subroutine pass

  subroutine pass_f4(x, lows)
    real(c_float), intent(in), target :: x(..)
    integer, intent(in), optional :: lows(:)
    call pass('f', 4, shape(x, long), c_loc(x), is_contiguous(x), lows)
  end subroutine pass_f4

  subroutine pass_f8(x, lows)
    real(c_double), intent(in), target :: x(..)
    integer, intent(in), optional :: lows(:)
    call pass('f', 8, shape(x, long), c_loc(x), is_contiguous(x), lows)
  end subroutine pass_f8

  subroutine pass_i4(x, lows)
    integer(c_int32_t), intent(in), target :: x(..)
    integer, intent(in), optional :: lows(:)
    call pass('i', 4, shape(x, long), c_loc(x), is_contiguous(x), lows)
  end subroutine pass_i4

  subroutine pass_i8(x, lows)
    integer(c_int64_t), intent(in), target :: x(..)
    integer, intent(in), optional :: lows(:)
    call pass('i', 8, shape(x, long), c_loc(x), is_contiguous(x), lows)
  end subroutine pass_i8

  subroutine pass_b1(x, lows)
    logical(c_bool), intent(in), target :: x(..)
    integer, intent(in), optional :: lows(:)
    call pass('b', 1, shape(x, long), c_loc(x), is_contiguous(x), lows)
  end subroutine pass_b1

  subroutine pass_b4(x, lows)
    logical(4), intent(in), target :: x(..)
    integer, intent(in), optional :: lows(:)
    call pass('b', 4, shape(x, long), c_loc(x), is_contiguous(x), lows)
  end subroutine pass_b4

  real(c_float) function result_f4(number, mold)
    integer, intent(in) :: number
    real(c_float), intent(in) :: mold
    result_f4 = real(results(number), kind(mold))
  end function result_f4

  real(c_double) function result_f8(number, mold)
    integer, intent(in) :: number
    real(c_double), intent(in) :: mold
    result_f8 = real(results(number), kind(mold))
  end function result_f8

  integer(c_int32_t) function result_i4(number, mold)
    integer, intent(in) :: number
    integer(c_int32_t), intent(in) :: mold
    result_i4 = int(results(number), kind(mold))
  end function result_i4
end module f2wse_invoke

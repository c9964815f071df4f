! Lays LFRic's cells and dofs out on a grid, for the routines that `f2wse port` writes. Written by f2wse.
!
! Whatever a rewritten kernel assumes of the mesh is checked here. A procedure that finds it untrue says why
! in `problem`, and none does anything once `problem` is set.
module f2wse_mesh
  use, intrinsic :: iso_fortran_env, only: error_unit, int64
  implicit none
  private
  public :: f2wse_layout, f2wse_require, f2wse_deal_cells, f2wse_walk_cells, f2wse_place_dofs
  public :: f2wse_place_stencil, f2wse_measure, f2wse_addresses, f2wse_own_dofs, f2wse_fall_back
  public :: f2wse_neighbours, f2wse_place_owners, f2wse_order, f2wse_fine_dofmap, f2wse_check_faces

  ! How often a ported routine has run the original loop.
  integer, public, protected :: f2wse_fallbacks = 0

  integer, parameter :: west = 1, south = 2, east = 3, north = 4

  type :: f2wse_layout
    integer :: nx = 0, ny = 0, ncells = 0
    integer :: depth = 0  ! of the stencils
    integer :: rim(4) = 0  ! on each side: `depth` if the mesh ends there, else 0
    integer :: wraps(2) = 0  ! along each axis: 1 if the mesh is periodic, else 0
    integer, allocatable :: cells(:, :)
    logical, allocatable :: in_loop(:, :)  ! true for one place of each cell that the PSy layer's loop covers
    character(80) :: problem = ''
  end type f2wse_layout

contains

  subroutine f2wse_require(layout, holds, problem)
    type(f2wse_layout), intent(inout) :: layout
    logical, intent(in) :: holds
    character(*), intent(in) :: problem
    if (.not. holds .and. layout%problem == '') layout%problem = problem
  end subroutine f2wse_require

  ! Without a stencil any place will do for a cell. The last cell fills the places that are left over.
  subroutine f2wse_deal_cells(layout, first, ncells)
    type(f2wse_layout), intent(out) :: layout
    integer, intent(in) :: first, ncells
    integer :: place
    layout%ncells = ncells
    layout%ny = max(int(sqrt(real(ncells - first + 1))), 1)
    layout%nx = (ncells - first + layout%ny) / layout%ny
    layout%cells = reshape([(first + place, place = 0, layout%nx * layout%ny - 1)], [layout%nx, layout%ny])
    layout%in_loop = layout%cells <= ncells
    layout%cells = min(layout%cells, ncells)
  end subroutine f2wse_deal_cells

  ! Finds the rectangle that the cells form. Beyond a side lie halo cells, the opposite side, or nothing.
  ! Halo cells alone form a ring, so the cells before `first` are computed too, and their results are dropped.
  subroutine f2wse_walk_cells(layout, cell_next, first, ncells, depth)
    type(f2wse_layout), intent(out) :: layout
    integer, intent(in) :: cell_next(:, :), first, ncells, depth
    character(*), parameter :: irregular = 'the cells do not form a rectangle on a plane'
    logical, allocatable :: seen(:)
    integer :: corner, cell, i, j, side

    layout%ncells = ncells
    layout%depth = depth
    call f2wse_require(layout, size(cell_next, 1) >= 4 .and. size(cell_next, 2) >= ncells, irregular)
    if (layout%problem /= '') return
    corner = 1
    call walk(corner, west, i)
    call walk(corner, south, j)
    cell = corner
    call walk(cell, east, layout%nx)
    layout%ny = ncells / layout%nx
    call f2wse_require(layout, layout%nx * layout%ny == ncells, irregular)
    if (layout%problem /= '') return

    allocate(layout%cells(layout%nx, layout%ny))
    allocate(seen(ncells), source=.false.)
    do j = 1, layout%ny
      cell = corner
      if (j > 1) cell = cell_next(north, layout%cells(1, j - 1))
      do i = 1, layout%nx
        call f2wse_require(layout, is_own(cell), irregular)
        if (layout%problem /= '') return
        call f2wse_require(layout, .not. seen(cell), irregular)
        if (j > 1) call f2wse_require(layout, cell == cell_next(north, layout%cells(i, j - 1)), irregular)
        seen(cell) = .true.
        layout%cells(i, j) = cell
        cell = cell_next(east, cell)
      end do
    end do
    ! Only now do the lengths mean anything. On a cubed sphere, the walk to the east goes round four panels.
    call f2wse_require(layout, min(layout%nx, layout%ny) > 2 * depth, 'the mesh is narrower than the stencil')
    layout%in_loop = layout%cells >= first
    do side = west, north
      cell = merge(corner, layout%cells(layout%nx, layout%ny), side <= south)
      if (cell_next(side, cell) <= 0) layout%rim(side) = depth
      if (side <= south .and. is_own(cell_next(side, cell))) layout%wraps(side) = 1
    end do

  contains

    logical function is_own(number)
      integer, intent(in) :: number
      is_own = number >= 1 .and. number <= ncells
    end function is_own

    ! To the last cell before the edge, or before the way closes.
    subroutine walk(here, direction, length)
      integer, intent(inout) :: here
      integer, intent(in) :: direction
      integer, intent(out) :: length
      integer :: start
      start = here
      do length = 1, ncells - 1
        if (.not. is_own(cell_next(direction, here)) .or. cell_next(direction, here) == start) exit
        here = cell_next(direction, here)
      end do
    end subroutine walk
  end subroutine f2wse_walk_cells

  ! A table like `cell_next`, from the dofs that cells share. `pairs` holds an entry of the dofmap, and the
  ! one by which the cell to the east knows the same dof; then the same for the cell to the north.
  function f2wse_neighbours(map, ncells, pairs) result(cell_next)
    integer, intent(in) :: map(:, :), ncells, pairs(4)
    integer, allocatable :: cell_next(:, :), owner(:)
    integer :: axis, cell, other
    allocate(cell_next(4, ncells), source=0)
    if (size(map, 1) < maxval(pairs) .or. size(map, 2) < ncells) return
    allocate(owner(minval(map(:, :ncells)):maxval(map(:, :ncells))))
    do axis = 1, 2
      owner = 0
      do cell = 1, ncells
        owner(map(pairs(2 * axis), cell)) = cell
      end do
      do cell = 1, ncells
        other = owner(map(pairs(2 * axis - 1), cell))
        cell_next(axis + 2, cell) = other
        if (other > 0) cell_next(axis, other) = cell
      end do
    end do
  end function f2wse_neighbours

  ! The dofmap of a fine mesh by coarse cell, with the fine cells in turn for each entry. A cell map that does
  ! not fit gives dofs of 0.
  function f2wse_fine_dofmap(map, cell_map) result(joined)
    integer, intent(in) :: map(:, :), cell_map(:, :, :)
    integer, allocatable :: joined(:, :), fine(:)
    integer :: cell
    allocate(joined(size(map, 1) * size(cell_map, 1) * size(cell_map, 2), size(cell_map, 3)), source=0)
    do cell = 1, size(cell_map, 3)
      fine = [cell_map(:, :, cell)]
      if (all(fine >= 1 .and. fine <= size(map, 2))) joined(:, cell) = [transpose(map(:, fine))]
    end do
  end function f2wse_fine_dofmap

  ! Each side of a cell must meet the opposite side of the next. At a closed southern edge LFRic gives 0.
  subroutine f2wse_check_faces(layout, faces)
    type(f2wse_layout), intent(inout) :: layout
    integer, intent(in) :: faces(:, :)
    character(*), parameter :: other = 'the adjacent faces are not those of a planar mesh'
    integer :: i, j
    call f2wse_require(layout, size(faces, 1) == 4 .and. size(faces, 2) >= layout%ncells, other)
    if (layout%problem /= '') return
    do j = 1, layout%ny
      do i = 1, layout%nx
        call f2wse_require(layout, all(faces(:, layout%cells(i, j)) &
          == [east, merge(0, north, j == 1 .and. layout%rim(south) > 0), west, south]), other)
      end do
    end do
  end subroutine f2wse_check_faces

  ! Each cell's number, in a ring that holds the cells beyond the western and southern sides, or 0.
  function f2wse_order(layout) result(order)
    type(f2wse_layout), intent(in) :: layout
    integer :: order(0:layout%nx + 1, 0:layout%ny + 1)
    order = 0
    order(1:layout%nx, 1:layout%ny) = layout%cells
    order(0, :) = order(layout%nx, :) * layout%wraps(1)
    order(:, 0) = order(:, layout%ny) * layout%wraps(2)
  end function f2wse_order

  ! The shared dofs by the position of their owners, with a ring. 0 stands for no dof. `owners` has three
  ! numbers for each entry: the owner's entry, or 0 if it is no shared column, and the owner's offset.
  subroutine f2wse_place_owners(layout, owned, dofs, owners)
    type(f2wse_layout), intent(inout) :: layout
    integer, allocatable, intent(out) :: owned(:, :, :)
    integer, allocatable, intent(in) :: dofs(:, :, :)
    integer, intent(in) :: owners(:)
    character(*), parameter :: other = 'the cells do not share dofs as those of a planar mesh do'
    logical, allocatable :: seen(:)
    integer :: df, entry, i, j, x, y

    call f2wse_require(layout, all([layout%nx, layout%ny] > layout%wraps), 'the mesh is one cell wide')
    if (layout%problem /= '') return
    allocate(owned(size(dofs, 1), 0:layout%nx + 1, 0:layout%ny + 1), source=0)
    allocate(seen(maxval(dofs)), source=.false.)
    do df = 1, size(dofs, 1)
      entry = owners(3 * df - 2)
      if (entry == 0) cycle
      do j = lbound(dofs, 3), ubound(dofs, 3) - owners(3 * df)  ! halo cells too must face the same way
        do i = lbound(dofs, 2), ubound(dofs, 2) - owners(3 * df - 1)
          associate (own => dofs(df, i, j), theirs => dofs(entry, i + owners(3 * df - 1), j + owners(3 * df)))
            call f2wse_require(layout, own == theirs .or. own == 0 .or. theirs == 0, other)
          end associate
        end do
      end do
      do j = 1, layout%ny
        do i = 1, layout%nx
          x = i + owners(3 * df - 1)
          y = j + owners(3 * df)
          if (x > layout%nx .and. layout%wraps(1) == 1) x = 1
          if (y > layout%ny .and. layout%wraps(2) == 1) y = 1
          if (owned(entry, x, y) == 0 .and. .not. seen(dofs(df, i, j))) owned(entry, x, y) = dofs(df, i, j)
          seen(dofs(df, i, j)) = .true.
          call f2wse_require(layout, owned(entry, x, y) == dofs(df, i, j), other)
        end do
      end do
    end do
  end subroutine f2wse_place_owners

  ! The dofmap by position, with a ring for the cells beyond the sides. 0 stands for no dof.
  ! Entry df must lie heights(df) above entry columns(df).
  subroutine f2wse_place_dofs(layout, dofs, map, ndf, columns, heights)
    type(f2wse_layout), intent(inout) :: layout
    integer, allocatable, intent(out) :: dofs(:, :, :)
    integer, intent(in) :: map(:, :), ndf, columns(:), heights(:)
    character(*), parameter :: other = 'a function space is not the lowest-order one that was assumed'
    integer :: df, j

    call f2wse_require(layout, ndf >= 1 .and. ndf == size(columns) .and. ndf == size(map, 1), other)
    call f2wse_require(layout, size(map, 2) >= layout%ncells, 'a dofmap has too few cells')
    if (layout%problem /= '') return
    associate (depth => layout%depth)
      allocate(dofs(ndf, 1 - depth:layout%nx + depth, 1 - depth:layout%ny + depth), source=0)
    end associate
    do j = 1, layout%ny
      dofs(:, 1:layout%nx, j) = map(:, layout%cells(:, j))
    end do
    do df = 1, ndf
      call f2wse_require(layout, all(map(df, :layout%ncells) == map(columns(df), :layout%ncells) + heights(df)), other)
    end do
    call f2wse_require(layout, all(map(:, :layout%ncells) >= 1), 'a dofmap has an entry below 1')
  end subroutine f2wse_place_dofs

  ! Holds one list of every cell's stencil against the offsets that it has far from any edge, and fills the ring.
  subroutine f2wse_place_stencil(layout, dofs, sizes, map, offsets)
    type(f2wse_layout), intent(inout) :: layout
    integer, allocatable, intent(inout) :: dofs(:, :, :)
    integer, intent(in) :: sizes(:), map(:, :, :), offsets(:)  ! offsets: east and north in turn
    character(*), parameter :: other = 'a stencil does not have the shape and depth that were assumed'
    integer :: i, j, x, y, cell, entry, found

    if (layout%problem /= '') return
    call f2wse_require(layout, size(map, 1) == size(dofs, 1) .and. 2 * size(map, 2) == size(offsets), other)
    call f2wse_require(layout, min(size(sizes), size(map, 3)) >= layout%ncells, 'a dofmap has too few cells')
    if (layout%problem /= '') return
    do j = 1, layout%ny
      do i = 1, layout%nx
        cell = layout%cells(i, j)
        found = 0
        do entry = 1, size(offsets), 2
          x = i + offsets(entry)
          y = j + offsets(entry + 1)
          if (any([x < 1, y < 1, x > layout%nx, y > layout%ny] .and. layout%rim > 0)) cycle
          found = found + 1
          if (dofs(1, x, y) == 0) dofs(:, x, y) = map(:, found, cell)
          call f2wse_require(layout, all(dofs(:, x, y) == map(:, found, cell) .and. dofs(:, x, y) >= 1), other)
        end do
        call f2wse_require(layout, sizes(cell) == found, other)
      end do
    end do
  end subroutine f2wse_place_stencil

  ! The length of each column of a space: as far as the next one starts. Entries that start none get 0.
  ! If the space is written, then only the columns that are `shared` may belong to several cells.
  subroutine f2wse_measure(layout, lengths, dofs, columns, heights, shared, undf, written)
    type(f2wse_layout), intent(inout) :: layout
    integer, intent(out) :: lengths(:)
    integer, allocatable, intent(in) :: dofs(:, :, :)
    integer, intent(in) :: columns(:), heights(:), shared(:), undf
    logical, intent(in) :: written
    integer(int64), allocatable :: starts(:)  ! for each dof, a bit for each entry whose column starts there
    integer :: df, i, j, dof, next

    lengths = 0
    if (layout%problem /= '') return
    call f2wse_require(layout, all(dofs <= undf), 'a dofmap points past the end of a field')
    do df = 1, size(columns)
      if (any(dofs(df, :, :) /= dofs(columns(df), :, :) + heights(df) .and. dofs(1, :, :) > 0)) &
        call f2wse_require(layout, .false., 'the dofs of halo cells are laid out differently')
    end do
    if (layout%problem /= '') return
    allocate(starts(0:undf), source=0_int64)
    do j = lbound(dofs, 3), ubound(dofs, 3)
      do i = lbound(dofs, 2), ubound(dofs, 2)
        do df = 1, size(shared)
          starts(dofs(shared(df), i, j)) = ibset(starts(dofs(shared(df), i, j)), shared(df))
        end do
      end do
    end do
    do df = 1, size(columns)
      if (columns(df) /= df) cycle
      lengths(df) = undf
      if (any(shared == df)) cycle
      do j = 1, layout%ny
        do i = 1, layout%nx
          if (written .and. layout%in_loop(i, j) .and. starts(dofs(df, i, j)) /= 0) &
            call f2wse_require(layout, .false., 'cells share dofs that the kernel writes')
          starts(dofs(df, i, j)) = ibset(starts(dofs(df, i, j)), df)
        end do
      end do
    end do
    do j = lbound(dofs, 3), ubound(dofs, 3)
      do i = lbound(dofs, 2), ubound(dofs, 2)
        do df = 1, size(columns)
          if (columns(df) == df) starts(dofs(df, i, j)) = ibset(starts(dofs(df, i, j)), df)
        end do
      end do
    end do
    next = undf + 1
    do dof = undf, 1, -1
      if (starts(dof) == 0) cycle
      do df = 1, size(columns)
        if (btest(starts(dof), df)) lengths(df) = min(lengths(df), next - dof)
      end do
      next = dof
    end do
  end subroutine f2wse_measure

  ! The dofs of the columns that begin at `starts`, level fastest. Where there is no cell, any column will do.
  function f2wse_addresses(starts, length) result(addresses)
    integer, intent(in) :: starts(:, :), length
    integer, allocatable :: addresses(:)
    integer :: i, j, k, spare
    spare = maxval(starts)
    addresses = [(((merge(starts(i, j), spare, starts(i, j) > 0) + k, k = 0, length - 1), &
                   i = 1, size(starts, 1)), j = 1, size(starts, 2))]
  end function f2wse_addresses

  ! Where in such a list the dofs of the chosen columns stand.
  function f2wse_own_dofs(chosen, length) result(places)
    logical, intent(in) :: chosen(:, :)
    integer, intent(in) :: length
    integer, allocatable :: places(:)
    integer :: place
    places = [(place, place = 1, length * size(chosen))]
    places = pack(places, [spread(chosen, 1, length)])
  end function f2wse_own_dofs

  subroutine f2wse_fall_back(layout, kernel, warned)
    type(f2wse_layout), intent(in) :: layout
    character(*), intent(in) :: kernel
    logical, intent(inout) :: warned
    f2wse_fallbacks = f2wse_fallbacks + 1
    if (layout%problem == '') return  ! the launcher has given its own reason
    if (.not. warned) write(error_unit, '(5a)') 'f2wse: warning: ', kernel, ' runs on the host: ', &
      trim(layout%problem), ' [mesh]'
    warned = .true.
  end subroutine f2wse_fall_back
end module f2wse_mesh

! As much of LFRic's infrastructure as PSyclone's PSy layers use, for one rank and for W3, Wtheta and W2.
! Cells are numbered in a scattered order, and dofs in the order in which the cells come to them.
module mesh_mod
  implicit none
  type :: mesh_type
    integer :: id = 1, nlayers = 0
    integer, allocatable :: next(:, :)
  contains
    procedure :: get_id, get_cell_next, get_ncells_2d, get_halo_depth, get_last_halo_cell
    procedure :: get_last_edge_cell => get_ncells_2d
  end type
contains
  ! The edges of each axis are closed (c), periodic (p), or joined with a shift (s), which no plane has.
  type(mesh_type) function new_mesh(nx, ny, nlayers, edges) result(mesh)
    integer, intent(in) :: nx, ny, nlayers
    character(2), intent(in) :: edges
    integer :: i, j
    mesh%nlayers = nlayers
    allocate (mesh%next(4, nx * ny))
    do j = 0, ny - 1
      do i = 0, nx - 1
        mesh%next(:, at(i, j)) = [at(i - 1, j), at(i, j - 1), at(i + 1, j), at(i, j + 1)]
      end do
    end do
  contains
    integer function at(i, j)
      integer, intent(in) :: i, j
      integer :: shift
      shift = merge((modulo(i, nx) - i) / nx, 0, edges(1:1) == 's')
      at = 1 + mod(7 * (modulo(i, nx) + nx * modulo(j + shift, ny)) + 3, nx * ny)
      if (edges(1:1) == 'c' .and. modulo(i, nx) /= i) at = -9999
      if (edges(2:2) == 'c' .and. modulo(j, ny) /= j) at = -9999
    end function
  end function
  integer function get_id(self)
    class(mesh_type), intent(in) :: self
    get_id = self%id
  end function
  integer function get_cell_next(self, side, cell)
    class(mesh_type), intent(in) :: self
    integer, intent(in) :: side, cell
    get_cell_next = self%next(side, cell)
  end function
  integer function get_ncells_2d(self)
    class(mesh_type), intent(in) :: self
    get_ncells_2d = size(self%next, 2)
  end function
  integer function get_halo_depth(self)
    class(mesh_type), intent(in) :: self
    get_halo_depth = 2
  end function
  integer function get_last_halo_cell(self, depth)
    class(mesh_type), intent(in) :: self
    integer, intent(in), optional :: depth
    get_last_halo_cell = size(self%next, 2)
  end function
end module

module stencil_dofmap_mod
  implicit none
  integer, parameter :: stencil_cross = 1
  type :: stencil_dofmap_type
    integer, allocatable :: dofmap(:, :, :), sizes(:)
  contains
    procedure :: get_whole_dofmap, get_stencil_sizes
  end type
contains
  function get_whole_dofmap(self) result(map)
    class(stencil_dofmap_type), target, intent(in) :: self
    integer, pointer :: map(:, :, :)
    map => self%dofmap
  end function
  function get_stencil_sizes(self) result(sizes)
    class(stencil_dofmap_type), target, intent(in) :: self
    integer, pointer :: sizes(:)
    sizes => self%sizes
  end function
end module

module function_space_mod
  use fs_continuity_mod, only: w3, wtheta, w2
  use mesh_mod, only: mesh_type
  use stencil_dofmap_mod, only: stencil_dofmap_type
  implicit none
  type :: function_space_type
    type(mesh_type), pointer :: mesh
    integer :: undf = 0
    integer, allocatable :: dofmap(:, :)  ! from cell 0, as LFRic's is
    type(stencil_dofmap_type), pointer :: stencils(:)
  contains
    procedure :: get_mesh, get_nlayers, get_ncell, get_ndf, get_undf, get_whole_dofmap, get_stencil_dofmap
    procedure :: get_last_dof_owned => get_undf, get_last_dof_annexed => get_undf
  end type
contains
  function new_space(mesh, which) result(space)
    type(mesh_type), target, intent(in) :: mesh
    integer, intent(in) :: which
    type(function_space_type), pointer :: space
    integer :: cell, side, ndf
    ndf = merge(6, merge(1, 2, which == w3), which == w2)
    allocate (space)
    allocate (space%dofmap(ndf, 0:size(mesh%next, 2)), source=0)
    allocate (space%stencils(3))
    space%mesh => mesh
    do cell = 1, size(mesh%next, 2)
      do side = 1, ndf - 2
        if (space%dofmap(side, cell) == 0) space%dofmap(side, cell) = column(mesh%nlayers)
        if (mesh%next(side, cell) > 0) space%dofmap(mod(side + 1, 4) + 1, mesh%next(side, cell)) = space%dofmap(side, cell)
      end do
      if (which == w3) space%dofmap(1, cell) = column(mesh%nlayers)
      if (which /= w3) space%dofmap(ndf - 1:, cell) = column(mesh%nlayers + 1) + [0, 1]
    end do
  contains
    integer function column(length)
      integer, intent(in) :: length
      column = space%undf + 1
      space%undf = space%undf + length
    end function
  end function
  function get_stencil_dofmap(self, shape, depth) result(stencil)
    class(function_space_type), intent(in) :: self
    integer, intent(in) :: shape, depth
    type(stencil_dofmap_type), pointer :: stencil
    integer :: cell, side, step, there
    stencil => self%stencils(depth)
    if (allocated(stencil%sizes)) return
    allocate (stencil%sizes(self%get_ncell()), source=1)
    allocate (stencil%dofmap(self%get_ndf(), 4 * depth + 1, self%get_ncell()), source=0)
    do cell = 1, self%get_ncell()
      stencil%dofmap(:, 1, cell) = self%dofmap(:, cell)
      do side = 1, 4
        there = cell
        do step = 1, depth
          there = self%mesh%next(side, there)
          if (there <= 0) exit
          stencil%sizes(cell) = stencil%sizes(cell) + 1
          stencil%dofmap(:, stencil%sizes(cell), cell) = self%dofmap(:, there)
        end do
      end do
    end do
  end function
  function get_mesh(self) result(mesh)
    class(function_space_type), intent(in) :: self
    type(mesh_type), pointer :: mesh
    mesh => self%mesh
  end function
  function get_whole_dofmap(self) result(map)
    class(function_space_type), target, intent(in) :: self
    integer, pointer :: map(:, :)
    map => self%dofmap(:, 1:)
  end function
  integer function get_nlayers(self)
    class(function_space_type), intent(in) :: self
    get_nlayers = self%mesh%nlayers
  end function
  integer function get_ncell(self)
    class(function_space_type), intent(in) :: self
    get_ncell = size(self%mesh%next, 2)
  end function
  integer function get_ndf(self)
    class(function_space_type), intent(in) :: self
    get_ndf = size(self%dofmap, 1)
  end function
  integer function get_undf(self)
    class(function_space_type), intent(in) :: self
    get_undf = self%undf
  end function
end module

module field_mod
  use function_space_mod, only: function_space_type
  implicit none
  type :: field_type
    type(function_space_type), pointer :: vspace => null()
    real(8), allocatable, private :: data(:)
    real(8), pointer, private :: override_data(:) => null()
  contains
    procedure :: initialise, get_proxy
  end type
  type :: field_proxy_type
    type(function_space_type), pointer :: vspace
    real(8), pointer :: data(:)
  contains
    procedure :: set_dirty, is_dirty, halo_exchange, set_clean => halo_exchange
  end type
contains
  subroutine initialise(self, space, override_data)
    class(field_type), intent(out) :: self
    type(function_space_type), pointer, intent(in) :: space
    real(8), target, optional :: override_data(:)
    self%vspace => space
    if (present(override_data)) self%override_data => override_data
    if (.not. present(override_data)) allocate (self%data(space%undf))
  end subroutine
  type(field_proxy_type) function get_proxy(self) result(proxy)
    class(field_type), target, intent(in) :: self
    proxy%vspace => self%vspace
    proxy%data => self%override_data
    if (allocated(self%data)) proxy%data => self%data
  end function
  subroutine set_dirty(self)
    class(field_proxy_type), intent(in) :: self
  end subroutine
  logical function is_dirty(self, depth)
    class(field_proxy_type), intent(in) :: self
    integer, intent(in) :: depth
    is_dirty = .true.
  end function
  subroutine halo_exchange(self, depth)
    class(field_proxy_type), intent(in) :: self
    integer, intent(in) :: depth
  end subroutine
end module

module operator_mod
  use function_space_mod, only: function_space_type
  implicit none
  type :: operator_type
    type(function_space_type), pointer :: fs_to, fs_from
    real(8), allocatable :: local_stencil(:, :, :)
  contains
    procedure :: get_proxy
  end type
  type :: operator_proxy_type
    type(function_space_type), pointer :: fs_to, fs_from
    real(8), pointer :: local_stencil(:, :, :)
    integer :: ncell_3d
  end type
contains
  type(operator_proxy_type) function get_proxy(self)
    class(operator_type), target, intent(in) :: self
    get_proxy = operator_proxy_type(self%fs_to, self%fs_from, self%local_stencil, size(self%local_stencil, 1))
  end function
end module

module scalar_mod
  implicit none
  type :: scalar_type
    real(8) :: value
  contains
    procedure :: get_sum, get_min => get_sum, get_max => get_sum
  end type
contains
  real(8) function get_sum(self)
    class(scalar_type), intent(in) :: self
    get_sum = self%value
  end function
end module

! model SCENARIO EDGES STEPS DEPTH
program model
  use field_mod
  use fs_continuity_mod, only: w3, wtheta, w2
  use function_space_mod, only: function_space_type, new_space
  use heat_alg_mod
  use mesh_mod, only: mesh_type, new_mesh
  use settings_mod
  implicit none
  integer, parameter :: nlayers = 3
  type(mesh_type), target :: mesh
  type(field_type), target :: theta, u, b
  type(field_proxy_type) :: held  ! taken before any invoke, and used after them
  type(operator_type) :: matrix
  character(20) :: scenario, edges, text
  integer :: steps, depth, n, drawn = 0

  call get_command_argument(1, scenario)
  call get_command_argument(2, edges)
  call get_command_argument(3, text)
  read (text, *) steps, depth
  mesh = new_mesh(6, 5, nlayers, edges(:2))
  if (scenario == 'large') mesh = new_mesh(6, 5, 600, edges(:2))
  allocate (profile(0:nlayers))
  profile(:) = irregular(nlayers + 1)
  call fill(theta, new_space(mesh, wtheta))
  held = theta%get_proxy()

  select case (scenario)
  case ('heat')
    do n = 1, steps
      call heat_step(theta, depth)
    end do
  case ('solve')
    call fill(u, new_space(mesh, w2))
    call fill(b, u%vspace)
    matrix%fs_to => u%vspace
    matrix%fs_from => u%vspace
    matrix%local_stencil = reshape(irregular(30 * nlayers * 36), [30 * nlayers, 6, 6])
    do n = 1, steps
      call relax(u, b, theta, matrix)
      call scale(theta, 1.5d0)
    end do
    call show(u)
  case ('touch')
    call touch()
  case ('large')  ! these records go to the file and back without a buffer
    open (10, form='unformatted', status='scratch')
    call scale(theta, 3d0)
    write (10) held%data
    call scale(theta, 5d0)
    rewind (10)
    read (10) held%data
    call scale(theta, 7d0)
  case ('range')
    call scale(theta, 1d-20)
    call scale(theta, 1d-20)
    call scale(theta, 1d-20)
    call scale(theta, 1d20)
    call show(theta)
    call scale(theta, 1d40)
    call show(theta)
    call scale(theta, 1d30)
    call scale(theta, 1d30)
  end select
  print '(es24.15)', held%data

contains

  subroutine touch()
    real(8), allocatable, target :: pool(:)
    type(field_type) :: copy, inner
    call heat_step(theta, depth)
    print '(es24.15)', held%data(17)
    call heat_step(theta, depth)
    held%data(17) = 2
    profile(1) = 0.25
    call heat_step(theta, depth)
    copy = theta
    call scale(theta, 2d0)
    call scale(copy, 3d0)
    call show(copy)
    limit = 3.5  ! the kernel prints, after the device has overwritten theta
    call heat_step(theta, depth)
    limit = 1e6
    call scale(copy, 3d0)
    call fill(copy, theta%vspace)  ! it may get the memory that it had
    call heat_step(copy, 3 - depth)
    pool = irregular(size(held%data) + 2)
    call inner%initialise(theta%vspace, pool(2:size(pool) - 1))
    call heat_step(inner, depth)
    pool(5) = 0.5
    call heat_step(inner, depth)
    print '(es24.15)', pool
  end subroutine

  function irregular(count) result(values)
    integer, intent(in) :: count
    real(8) :: values(count)
    integer :: n
    values = [(1 + 0.9d0 * sin(1d0 * (drawn + n)**2), n = 1, count)]
    drawn = drawn + count
  end function

  subroutine fill(field, space)
    type(field_type), target, intent(inout) :: field
    type(function_space_type), pointer, intent(in) :: space
    type(field_proxy_type) :: proxy
    call field%initialise(space)
    proxy = field%get_proxy()
    proxy%data = irregular(space%undf)
  end subroutine

  subroutine show(field)
    type(field_type), target, intent(in) :: field
    type(field_proxy_type) :: proxy
    proxy = field%get_proxy()
    print '(es24.15)', proxy%data
  end subroutine
end program

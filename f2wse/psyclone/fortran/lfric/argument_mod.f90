! A stand-in, so that kernels can be read and checked without LFRic.
! Only metadata may use these, so they are not given LFRic's values.
module argument_mod
  implicit none
  enum, bind(c)
    enumerator :: gh_scalar, gh_scalar_array, gh_field, gh_operator, gh_columnwise_operator, gh_real
    enumerator :: gh_integer, gh_logical, gh_read, gh_write, gh_readwrite, gh_inc, gh_readinc, gh_sum
    enumerator :: gh_min, gh_max, gh_basis, gh_diff_basis, gh_evaluator, gh_quadrature_xyoz
    enumerator :: gh_quadrature_face, gh_quadrature_edge, gh_fine, gh_coarse, cell_column
    enumerator :: owned_cell_column, halo_cell_column, owned_and_halo_cell_column, domain, dof, owned_dof
    enumerator :: normals_to_faces, normals_to_horizontal_faces, normals_to_vertical_faces, adjacent_face
    enumerator :: outward_normals_to_faces, outward_normals_to_horizontal_faces
    enumerator :: outward_normals_to_vertical_faces, any_w2
    enumerator :: any_space_1, any_space_2, any_space_3, any_space_4, any_space_5, any_space_6, any_space_7
    enumerator :: any_space_8, any_space_9, any_space_10
    enumerator :: any_discontinuous_space_1, any_discontinuous_space_2, any_discontinuous_space_3
    enumerator :: any_discontinuous_space_4, any_discontinuous_space_5, any_discontinuous_space_6
    enumerator :: any_discontinuous_space_7, any_discontinuous_space_8, any_discontinuous_space_9
    enumerator :: any_discontinuous_space_10, any_discontinuous_space_11, any_discontinuous_space_12
    enumerator :: any_discontinuous_space_13, any_discontinuous_space_14, any_discontinuous_space_15
    enumerator :: any_discontinuous_space_16, any_discontinuous_space_17, any_discontinuous_space_18
    enumerator :: any_discontinuous_space_19, any_discontinuous_space_20
  end enum
  enum, bind(c)
    enumerator :: x1d, y1d, xory1d, cross, cross2d, region
  end enum
  integer, parameter :: stencil(x1d:region) = 0
  type :: arg_type
    integer :: form, data_type, access
    integer :: space = 0, other_space = 0, stencil_map = 0, mesh_arg = 0
  end type arg_type
  type :: func_type
    integer :: space, first, second = 0
  end type func_type
  type :: reference_element_data_type
    integer :: item
  end type reference_element_data_type
  type :: mesh_data_type
    integer :: item
  end type mesh_data_type
end module argument_mod

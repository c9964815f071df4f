! One kernel with every kind of table that PSyclone passes, beside an operator that it writes.
module weak_form_kernel_mod
  use argument_mod
  use fs_continuity_mod
  use kernel_mod
  implicit none
  type, extends(kernel_type) :: weak_form_kernel_type
    type(arg_type) :: meta_args(3) = (/arg_type(gh_operator, gh_real, gh_write, w3, any_space_1), &
                                       arg_type(gh_field, gh_real, gh_readwrite, wtheta), &
                                       arg_type(gh_field, gh_real, gh_read, any_space_1)/)
    type(func_type) :: meta_funcs(2) = (/func_type(wtheta, gh_diff_basis), func_type(any_space_1, gh_basis)/)
    type(reference_element_data_type) :: meta_reference_element(1) = &
      (/reference_element_data_type(outward_normals_to_faces)/)
    type(mesh_data_type) :: meta_mesh(1) = (/mesh_data_type(adjacent_face)/)
    integer :: operates_on = cell_column
    integer :: gh_shape(3) = (/gh_quadrature_face, gh_quadrature_xyoz, gh_evaluator/)
    integer :: gh_evaluator_targets(1) = (/w3/)
  contains
    procedure, nopass :: weak_form_code
  end type
contains
  subroutine weak_form_code(cell, nlayers, ncell_3d, matrix, theta, wind, ndf_p, &
                            ndf_u, undf_u, map_u, u_face, u_volume, u_centre, &
                            ndf_t, undf_t, map_t, grad_face, grad_volume, grad_centre, &
                            nfaces_re, normals, nfaces_re_h, opposite, &
                            nfaces, np_xyz, weights_xyz, np_xy, np_z, weights_xy, weights_z)
    integer, intent(in) :: cell, nlayers, ncell_3d, ndf_p, ndf_u, undf_u, ndf_t, undf_t
    integer, intent(in) :: nfaces_re, nfaces_re_h, nfaces, np_xyz, np_xy, np_z
    integer, intent(in) :: map_u(ndf_u), map_t(ndf_t), opposite(nfaces_re_h)
    real(8), intent(inout) :: matrix(ncell_3d, ndf_p, ndf_u), theta(undf_t)
    real(8), intent(in) :: wind(undf_u), normals(3, nfaces_re)
    real(8), intent(in) :: u_face(3, ndf_u, np_xyz, nfaces), grad_face(3, ndf_t, np_xyz, nfaces)
    real(8), intent(in) :: u_volume(3, ndf_u, np_xy, np_z), grad_volume(3, ndf_t, np_xy, np_z)
    real(8), intent(in) :: u_centre(3, ndf_u, ndf_p), grad_centre(3, ndf_t, ndf_p)
    real(8), intent(in) :: weights_xyz(np_xyz, nfaces), weights_xy(np_xy), weights_z(np_z)
    real(8) :: halved(3, ndf_t, np_xy, np_z), w
    integer :: k, df, face, p, q, row

    halved = grad_volume / 2
    do k = 0, nlayers - 1
      row = (cell - 1) * nlayers + k + 1
      matrix(row, 1, :) = u_centre(1, :, 1) * grad_centre(3, 2, 1)
      do face = 1, nfaces_re_h
        do p = 1, np_xyz
          matrix(row, 1, face) = matrix(row, 1, face) + weights_xyz(p, face) * normals(2, face) &
            * u_face(2, face, p, opposite(face)) * wind(map_u(face) + k)
        end do
      end do
      do q = 1, np_z
        do p = 1, np_xy
          w = 0
          do df = 5, ndf_u
            w = w + wind(map_u(df) + k) * u_volume(3, df, p, q)
          end do
          do df = 1, ndf_t
            theta(map_t(df) + k) = theta(map_t(df) + k) &
              + weights_xy(p) * weights_z(q) * w * halved(3, df, p, q)
          end do
        end do
      end do
    end do
  end subroutine
end module

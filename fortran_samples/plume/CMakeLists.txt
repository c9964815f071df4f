# cmake -B build && cmake --build build
cmake_minimum_required(VERSION 3.20)
project(plume Fortran)

set(sources advection.f90 main.F90)
add_executable(plume ${sources})

# The port. f2wse lists included files in the dependency file, so a change to one translates again.
find_program(F2WSE f2wse REQUIRED)
set(out ${CMAKE_CURRENT_BINARY_DIR}/wse_out)
set(runtime f2wse_link.f90 f2wse_host.f90 f2wse_open.f90 f2wse_shared.f90)
list(TRANSFORM runtime PREPEND ${out}/host-runtime/)
list(TRANSFORM sources PREPEND ${out}/host/ OUTPUT_VARIABLE translated)
list(TRANSFORM sources PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/ OUTPUT_VARIABLE originals)

add_custom_command(
  OUTPUT ${out}/report.json
  BYPRODUCTS ${translated} ${runtime}
  COMMAND ${F2WSE} ${originals} -o ${out} -MF ${out}/f2wse.d
  COMMAND ${CMAKE_COMMAND} -E touch ${out}/report.json
  DEPENDS ${originals}
  DEPFILE ${out}/f2wse.d
  VERBATIM)
add_custom_target(translation DEPENDS ${out}/report.json)

add_executable(plume-wse ${translated} ${runtime})
add_dependencies(plume-wse translation)
target_include_directories(plume-wse PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})

# Both programs have a module advection, so each keeps its module files apart.
set_target_properties(plume PROPERTIES Fortran_MODULE_DIRECTORY modules)
set_target_properties(plume-wse PROPERTIES Fortran_MODULE_DIRECTORY modules-wse)

# What `cmake --install`, pip and CPack put where.
#
# Everything finds the rest by relative paths, so an installation can be moved. The build folder has the same layout,
# and serves as a prefix for find_package too.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(programs nncc nncc-run nncc-test)
set(headers runtime/nncc_model.h runtime/nncc_cpu.h)
set(share ${PROJECT_BINARY_DIR}/share)
set(staged ${PROJECT_BINARY_DIR}/install)

file(MAKE_DIRECTORY ${share}/nncc ${share}/cmake/nncc)
foreach(file ${headers} runtime/pool.c)
  configure_file(${file} ${share}/nncc/ COPYONLY)
endforeach()
foreach(file cmake/AddModel.cmake cmake/Toolchain.cmake)
  configure_file(${file} ${share}/cmake/nncc/ COPYONLY)
endforeach()
write_basic_package_version_file(${share}/cmake/nncc/nnccConfigVersion.cmake COMPATIBILITY SameMajorVersion
                                 ARCH_INDEPENDENT)
set(libdir lib)
configure_file(cmake/nnccConfig.cmake.in ${share}/cmake/nncc/nnccConfig.cmake @ONLY)

if(NOT SKBUILD AND NOT IS_ABSOLUTE ${CMAKE_INSTALL_LIBDIR})
  set(libdir ${CMAKE_INSTALL_LIBDIR})
endif()
file(RELATIVE_PATH to_prefix /prefix/${libdir}/pkgconfig /prefix)
configure_file(cmake/nnccConfig.cmake.in ${staged}/nnccConfig.cmake @ONLY)
configure_file(cmake/nncc.pc.in ${staged}/nncc.pc @ONLY)

if(NOT CMAKE_CROSSCOMPILING)
  foreach(program ${programs})
    set(page ${share}/man/man1/${program}.1)
    add_custom_command(
      OUTPUT ${page}
      COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:${program}> -DVERSION=${PROJECT_VERSION} -DPAGE=${page}
              -P ${CMAKE_CURRENT_LIST_DIR}/ManPage.cmake
      DEPENDS ${program} ${CMAKE_CURRENT_LIST_DIR}/ManPage.cmake
      VERBATIM)
    list(APPEND pages ${page})
  endforeach()
  add_custom_target(man-pages ALL DEPENDS ${pages})
endif()

# Only an LLVM that is not on the loader's path gets a run path, since one hides the library from dpkg-shlibdeps.
file(REAL_PATH ${LLVM_LIBRARY} llvm)
cmake_path(GET llvm PARENT_PATH llvm_folder)
cmake_path(GET llvm FILENAME llvm)
find_file(NNCC_SYSTEM_LLVM ${llvm} PATHS ${CMAKE_C_IMPLICIT_LINK_DIRECTORIES} NO_DEFAULT_PATH NO_CACHE)
if(NOT NNCC_SYSTEM_LLVM)
  set_target_properties(${programs} PROPERTIES INSTALL_RPATH ${llvm_folder})
endif()

# In a wheel, the environment is the prefix. The module has a compiler of its own, which it finds wherever pip puts it.
set(root .)
set(bindir bin)
if(SKBUILD)
  set(root ${SKBUILD_DATA_DIR})
  set(bindir ${SKBUILD_SCRIPTS_DIR})
  install(TARGETS nncc DESTINATION nncc/bin)
endif()
install(TARGETS ${programs} DESTINATION ${bindir})
install(TARGETS nncc_runtime DESTINATION ${root}/${libdir})
install(FILES ${headers} DESTINATION ${root}/include)
install(FILES ${staged}/nncc.pc DESTINATION ${root}/${libdir}/pkgconfig)
install(DIRECTORY ${share}/ DESTINATION ${root}/share PATTERN nnccConfig.cmake EXCLUDE)
install(FILES ${staged}/nnccConfig.cmake DESTINATION ${root}/share/cmake/nncc)
install(DIRECTORY docs/ DESTINATION ${root}/share/doc/nncc OPTIONAL)
install(FILES LICENSE DESTINATION ${root}/share/doc/nncc RENAME copyright)

set(NNCC_MAINTAINER "The nncc project" CACHE STRING "The Maintainer field of the Debian package")
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT ${NNCC_MAINTAINER})
set(CPACK_PACKAGE_DESCRIPTION "Compiles ONNX and TFLite models into object files or C that need no runtime and no heap.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "gcc | c-compiler, libc6-dev")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "cmake, graphviz")
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ
                                                WORLD_EXECUTE)
include(CPack)

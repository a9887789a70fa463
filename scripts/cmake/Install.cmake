# cmake --install, and the same tree as a CPack archive. Every path in it is relative to the prefix.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/redop)
set(tools redop-info redop-compile redop-run)
set(libraries redop redop-nccl)
install(TARGETS ${libraries} ${tools} EXPORT redop-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT redop-targets NAMESPACE redop:: DESTINATION ${package_dir})
set_target_properties(redop-info PROPERTIES EXPORT_NAME info)
set_target_properties(redop-compile PROPERTIES EXPORT_NAME compile)
set_target_properties(redop-run PROPERTIES EXPORT_NAME run)
install(TARGETS redop-shim DESTINATION ${CMAKE_INSTALL_LIBDIR})

# Apart, so that a project without MPI can find the rest.
if(MPI_C_FOUND)
    install(TARGETS redop-mpi redop-bench EXPORT redop-mpi-targets)
    install(EXPORT redop-mpi-targets NAMESPACE redop:: DESTINATION ${package_dir})
    install(TARGETS redop-bridge DESTINATION ${CMAKE_INSTALL_LIBDIR})
    install(FILES plugin/dropin/mpi/redop_mpi.py DESTINATION ${CMAKE_INSTALL_LIBDIR})
    set_target_properties(redop-bench PROPERTIES EXPORT_NAME bench)
    list(APPEND tools redop-bench)
    list(APPEND libraries redop-mpi)
endif()

add_custom_target(redop-products)
add_dependencies(redop-products ${libraries} ${tools} redop-model)

file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
# In the wheel, the tools lie beside the libraries.
set_property(TARGET ${tools} APPEND PROPERTY INSTALL_RPATH $ORIGIN $ORIGIN/${bin_to_lib})
set_property(TARGET ${libraries} redop-shim APPEND PROPERTY INSTALL_RPATH $ORIGIN)

install(DIRECTORY include/redop ${PROJECT_BINARY_DIR}/include/redop TYPE INCLUDE)
install(DIRECTORY docs/ TYPE DOC PATTERN __pycache__ EXCLUDE)

write_basic_package_version_file(redop-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_LIST_DIR}/redop-config.cmake ${CMAKE_CURRENT_LIST_DIR}/RedopPlugin.cmake
              ${PROJECT_BINARY_DIR}/redop-config-version.cmake DESTINATION ${package_dir})

file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
foreach(library IN LISTS libraries)
    set(link_flags -l${library} -lredop)
    list(REMOVE_DUPLICATES link_flags)
    list(JOIN link_flags " " link_flags)
    configure_file(${CMAKE_CURRENT_LIST_DIR}/redop.pc.in ${library}.pc @ONLY)
    install(FILES ${PROJECT_BINARY_DIR}/${library}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()

if(PROJECT_IS_TOP_LEVEL)
    set(CPACK_GENERATOR TGZ)
    set(CPACK_SYSTEM_NAME linux-${CMAKE_SYSTEM_PROCESSOR})
    include(CPack)
endif()

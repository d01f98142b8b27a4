# llama.cpp's libraries alone, cross-built for a check in as little time as will do.
cmake_minimum_required(VERSION 3.21)
project(check C CXX)

set(BUILD_SHARED_LIBS ON)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
foreach(option NATIVE OPENMP CCACHE LLAMAFILE ALL_WARNINGS)
    set(GGML_${option} OFF)
endforeach()
set(LLAMA_ALL_WARNINGS OFF)

if(WIN32)
    add_compile_options(-femulated-tls) # as MinGW's C++ library has it
    set(CMAKE_CXX_STANDARD_INCLUDE_DIRECTORIES
        ${RUNTIME}/include/c++ ${RUNTIME}/include/c++/${CMAKE_CXX_COMPILER_TARGET})
    link_libraries(pthread)
    foreach(feature SSE42 AVX AVX2 FMA F16C BMI2)
        set(GGML_${feature} ON)
    endforeach()
else()
    set(GGML_CPU_ARM_ARCH armv8.2-a+dotprod)
endif()

add_subdirectory(${SOURCE} llama.cpp)
if(WIN32)
    target_compile_options(ggml-cpu PRIVATE -O2) # compiles sooner than -O3
    # MinGW's headers lack the power throttling that this file uses from Windows 8 on.
    set_property(SOURCE ${SOURCE}/ggml/src/ggml-cpu/ggml-cpu.c TARGET_DIRECTORY ggml-cpu
        PROPERTY COMPILE_DEFINITIONS _WIN32_WINNT=0x0601)
else()
    target_compile_options(llama PRIVATE -O0) # it has only two records to grade
endif()

# Most of the time goes on headers, so compile the files as one, but for those whose names clash.
file(GLOB together ${SOURCE}/src/*.cpp ${SOURCE}/src/models/*.cpp)
set(apart ${together})
list(FILTER apart INCLUDE REGEX "/(llama-mmap|llama-kv-cache-dsv4|glm5-next|modern-bert).cpp$")
set_property(SOURCE ${together} TARGET_DIRECTORY llama PROPERTY SKIP_UNITY_BUILD_INCLUSION OFF)
set_property(SOURCE ${apart} TARGET_DIRECTORY llama PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
set_target_properties(llama PROPERTIES UNITY_BUILD_BATCH_SIZE 0)

# The same project with CMake. It fetches Weft if -DWEFT_URL names an archive, and otherwise finds
# an installed one.
cmake_minimum_required(VERSION 3.24)
project(consumer LANGUAGES CXX)

if(WEFT_URL)
  include(FetchContent)
  FetchContent_Declare(weft URL ${WEFT_URL})
  FetchContent_MakeAvailable(weft)
else()
  find_package(weft REQUIRED COMPONENTS net_grpc net_http net_sim)
endif()
find_package(GTest REQUIRED)

add_executable(hello hello.cc)
target_link_libraries(hello PRIVATE weft::net_http)

add_executable(fiber_test fiber_test.cc)
target_link_libraries(fiber_test PRIVATE weft::coro_testing GTest::gtest_main)

add_executable(sim_test sim_test.cc)
target_link_libraries(sim_test PRIVATE weft::net weft::net_sim GTest::gtest_main)

weft_grpc_library(greeter PROTOS api/greeter.proto)
add_executable(grpc_test grpc_test.cc)
target_link_libraries(grpc_test PRIVATE greeter weft::net_grpc_health weft::coro_testing GTest::gtest_main)

enable_testing()
add_test(NAME grpc_test COMMAND grpc_test)
add_test(NAME fiber_test COMMAND fiber_test)
add_test(NAME sim_test COMMAND sim_test)

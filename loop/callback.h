// A callable that is stored in place, so that starting an operation never allocates.
//
// It holds a function pointer, or a lambda that captures up to four pointers, references or
// numbers. Keep larger state in the object that embeds the operation, and capture `this`.
// An exception that escapes a callback ends the program.
//
// Threads: a plain value.

#ifndef WEFT_LOOP_CALLBACK_H_
#define WEFT_LOOP_CALLBACK_H_

#include <concepts>
#include <new>
#include <type_traits>
#include <utility>

namespace weft {

template <typename... Args>
class Callback {
 public:
  Callback() = default;

  template <std::invocable<Args...> F>
    requires(!std::same_as<F, Callback>)
  Callback(F function) : invoke_(&Invoke<F>) {  // NOLINT(google-explicit-constructor)
    static_assert(sizeof(F) <= sizeof storage_ && alignof(F) <= alignof(void*) &&
                      std::is_trivially_copy_constructible_v<F> &&
                      std::is_trivially_destructible_v<F>,
                  "A weft::Callback captures at most four pointers, references or numbers. Keep "
                  "other state in an object and capture a pointer to it.");
    ::new (static_cast<void*>(storage_)) F(function);
  }

  explicit operator bool() const { return invoke_ != nullptr; }

  // Calls a copy, so the function may destroy or reassign this callback.
  void operator()(Args... args) const noexcept { invoke_(storage_, std::forward<Args>(args)...); }

 private:
  template <typename F>
  static void Invoke(const void* storage, Args... args) {
    const F function = *std::launder(static_cast<const F*>(storage));
    function(std::forward<Args>(args)...);
  }

  void (*invoke_)(const void*, Args...) = nullptr;
  alignas(void*) unsigned char storage_[4 * sizeof(void*)];
};

}  // namespace weft

#endif  // WEFT_LOOP_CALLBACK_H_

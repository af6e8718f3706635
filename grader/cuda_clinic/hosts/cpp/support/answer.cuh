// Follows an answer's own text, and lets the judge call its function with NumPy's arrays and numbers.
// The answer's macros are still in force here, so every name has a prefix. builder/ fills in the two words with an @.
namespace clinic_declared { @declaration; }

struct clinic_Value { void* clinic_pointer; long long clinic_integer; double clinic_real; };

template <class clinic_T> struct clinic_As {
    static clinic_T clinic_get(clinic_Value clinic_v) {
        return static_cast<double>(clinic_T(0.5)) == 0.5 ? clinic_T(clinic_v.clinic_real) : clinic_T(clinic_v.clinic_integer);
    }
};
template <class clinic_T> struct clinic_As<clinic_T*> {
    static clinic_T* clinic_get(clinic_Value clinic_v) { return static_cast<clinic_T*>(clinic_v.clinic_pointer); }
};
template <class clinic_T> struct clinic_As<const clinic_T*> : clinic_As<clinic_T*> {};  // const may be left out

template <class clinic_Signature> struct clinic_Caller;
template <class clinic_R> struct clinic_Caller<clinic_R()> {
    template <class... clinic_Given> static clinic_R clinic_call(clinic_Value*, clinic_Given... clinic_given) {
        return static_cast<clinic_R>(@function(clinic_given...));
    }
};
template <class clinic_R, class clinic_First, class... clinic_Rest>
struct clinic_Caller<clinic_R(clinic_First, clinic_Rest...)> {
    template <class... clinic_Given> static clinic_R clinic_call(clinic_Value* clinic_v, clinic_Given... clinic_given) {
        return clinic_Caller<clinic_R(clinic_Rest...)>::clinic_call(
            clinic_v + 1, clinic_given..., clinic_As<clinic_First>::clinic_get(*clinic_v));
    }
};

extern "C" {
clinic_Value clinic_values[32];  // the arguments, and afterwards the result
int clinic_result_kind;          // 0 for none, 1 for an integer, 2 for a real number
}

template <class clinic_R, class... clinic_A> void clinic_run(clinic_R (*)(clinic_A...)) {
    clinic_R clinic_r = clinic_Caller<clinic_R(clinic_A...)>::clinic_call(clinic_values);
    clinic_values[0] = {nullptr, static_cast<long long>(clinic_r), static_cast<double>(clinic_r)};
    clinic_result_kind = static_cast<double>(clinic_R(0.5)) == 0.5 ? 2 : 1;
}
template <class... clinic_A> void clinic_run(void (*)(clinic_A...)) {
    clinic_Caller<void(clinic_A...)>::clinic_call(clinic_values);
}

extern "C" int clinic_answer() {
    clinic_run(static_cast<decltype(clinic_declared::@function)*>(nullptr));
    return 0;
}

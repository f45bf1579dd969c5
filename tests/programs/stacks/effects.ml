(* OCaml 5's effects. See probe.h for what probe prints; here it is the stack of one fiber.
   Every function ends in [keep], so that none of its calls is a tail call unless it says so. *)
open Effect
open Effect.Deep

type _ Effect.t += Inner : unit t | Outer : unit t | Nobody : unit t | Yield : unit t

let keep = Sys.opaque_identity
let[@inline never] probe (stack : string) : unit = print_endline stack

(* Runs [body] on a new fiber. [react] gets the continuation of each [wanted] effect. *)
let handling (wanted : unit Effect.t) (react : (unit, unit) continuation -> unit) body : unit =
  try_with body ()
    { effc = (fun (type a) (effect_ : a Effect.t) : ((a, unit) continuation -> unit) option ->
        match effect_, wanted with
        | Inner, Inner -> Some react
        | Outer, Outer -> Some react
        | Yield, Yield -> Some react
        | _ -> None) }

let at_once (k : (unit, unit) continuation) = continue k ()

let[@inline never] asks effect_ stack =
  perform effect_;
  probe stack;
  keep ()

let[@inline never] continued () =
  for _ = 1 to 100 do asks Inner "continued;asks" done;
  keep ()

let[@inline never] continues () =
  handling Inner at_once continued;
  probe "continues";
  keep ()

let[@inline never] discontinued () =
  (try asks Inner "never" with Exit -> probe "discontinued");
  asks Inner "never";
  keep ()

let[@inline never] discontinues () =
  (try handling Inner (fun k -> discontinue k Exit) discontinued with Exit -> probe "discontinues");
  keep ()

let[@inline never] innermost () =
  asks Outer "innermost;asks";
  asks Inner "innermost;asks";
  (try asks Nobody "never" with Unhandled _ -> probe "innermost");
  asks Outer "innermost;asks";
  raise_notrace Not_found

let[@inline never] middle () =
  (try handling Yield at_once innermost with Exit -> probe "never");
  keep ()

let[@inline never] outermost () =
  (try handling Inner at_once middle with Not_found -> probe "outermost");
  asks Outer "outermost;asks";
  keep ()

let[@inline never] nests () =
  handling Outer at_once outermost;
  (try perform Nobody with Unhandled _ -> probe "nests");
  keep ()

(* The runtime moves the fiber each time that it doubles it. *)
let[@inline never] rec grows depth stack =
  if depth > 1 then grows (depth - 1) stack else asks Inner stack;
  keep ()

let[@inline never] deepens () =
  List.iter (fun depth -> grows depth (Printf.sprintf "deepens;grows^%d;asks" depth)) [ 3; 2000; 5 ];
  keep ()

let[@inline never] shallow () =
  let rec run : (unit, unit) Shallow.continuation -> unit = fun k ->
    Shallow.continue_with k ()
      { retc = Fun.id; exnc = raise;
        effc = (fun (type a) (effect_ : a Effect.t) : ((a, unit) Shallow.continuation -> unit) option ->
          match effect_ with Inner -> Some run | _ -> None) }
  in
  run (Shallow.fiber continued);
  probe "shallow";
  keep ()

(* Its fiber is over before it is. *)
let[@inline never] ends_in_handler () = handling Inner at_once continued

(* ---- Fibers that wait at one place, and are resumed out of order *)

let waiting : (unit, unit) continuation list ref = ref []
let[@inline never] first () = asks Yield "first;asks"; asks Yield "first;asks"; keep ()
let[@inline never] second () = asks Yield "second;asks"; asks Yield "second;asks"; keep ()
let[@inline never] third () = handling Inner at_once first; probe "third"; keep ()

let[@inline never] spawns () =
  List.iter (handling Yield (fun k -> waiting := k :: !waiting)) [ first; second; third; second; first ];
  keep ()

let[@inline never] drains () =
  while !waiting != [] do
    let ready = !waiting in
    waiting := [];
    List.iter (fun k -> continue k (); probe "drains") ready
  done;
  keep ()

let () =
  continues ();
  discontinues ();
  nests ();
  handling Inner at_once deepens;
  shallow ();
  ends_in_handler ();
  spawns ();
  drains ();
  spawns ();
  Domain.join (Domain.spawn drains)

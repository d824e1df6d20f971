//! The frames between a step and its caller.

use muster_model::{
    Cpus, Signal, Size, Stream,
    step::{talk::*, *},
};

use crate::Lines;

pub fn step_frames(lines: &mut Lines) {
    let window = Window { rows: 1, columns: 2 };
    let stderr = Sink::File { path: "e".into(), append: true };
    let process =
        ProcessSpec { id: 1, without_input: true, stderr, gpus: Some(vec![2]), ..ProcessSpec::default() };
    let spec = StepSpec {
        argv: vec!["a".into()],
        cwd: Some("/".into()),
        replaces_env: true,
        processes: vec![process],
        terminal: Some(window),
        name: Some("n".into()),
        number: Some(3),
        ..StepSpec::default()
    };
    let share = Share { rank: 1, cpus: (Cpus(2), Cpus(3)), gpus: (4, 5), memory: (Size(6), Size(7)) };
    let instructions = [
        Instruction::Claim(vec![vec![share]]),
        Instruction::Start(spec.into()),
        Instruction::Input("i".into()),
        Instruction::EndInput,
        Instruction::Resize(window),
        Instruction::Signal(Signal::Int),
        Instruction::Stop,
        Instruction::Close,
    ];
    let said = instructions.map(|it| ToStep::Packet(Packet::Message(1, it)));
    said.iter().chain(&[ToStep::CallerLeft]).for_each(|frame| lines.add("caller", frame));
    let events = [
        Event::Queued,
        Event::Admitted(Admission { number: 1, choice: 2, gpus: vec![vec![3]] }),
        Event::Output(1, Stream::Stderr, "o".into()),
        Event::Consumed(1),
        Event::Exited { id: 1, code: 2, failure: Some("f".into()) },
        Event::Stopping("s".into()),
        Event::Ended,
    ];
    let place = Place { group: "g".into(), task: 1, attempt: 2, node: "n".into() };
    let others = [
        FromStep::Packet(Packet::Done(1)),
        FromStep::Waiting,
        FromStep::Placed(place),
        FromStep::Refused("r".into()),
    ];
    let heard = events.map(|it| FromStep::Packet(Packet::Message(1, it)));
    heard.iter().chain(&others).for_each(|frame| lines.add("step", frame));
}
